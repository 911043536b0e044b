//! The extended attributes of an open file, in the user namespace.

use std::ffi::{CStr, CString};
use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::fs::XattrFlags;
use rustix::io::{Errno, Result};

use crate::format::directory::XATTR_PREFIX;

/// The kernel's bound on a value, and on the list of names.
const XATTR_MAX: usize = 64 << 10;

pub fn read(file: impl AsFd) -> Result<Vec<(CString, Vec<u8>)>> {
    let mut xattrs = Vec::new();
    for name in names(&file)? {
        let mut value = Vec::with_capacity(XATTR_MAX);
        match rustix::fs::fgetxattr(&file, &name, spare_capacity(&mut value)) {
            Ok(_) => xattrs.push((name, value.as_slice().to_vec())),
            Err(Errno::NODATA) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(xattrs)
}

pub fn write(file: impl AsFd, xattrs: &[(CString, Vec<u8>)]) -> Result<()> {
    xattrs.iter().try_for_each(|(name, value)| {
        rustix::fs::fsetxattr(&file, name, value, XattrFlags::empty())
    })
}

pub fn clear(file: impl AsFd) -> Result<()> {
    names(&file)?.iter().try_for_each(|name| rustix::fs::fremovexattr(&file, name))
}

fn names(file: impl AsFd) -> Result<Vec<CString>> {
    // Few files have any, so ask first with a buffer that no name fits in.
    match rustix::fs::flistxattr(&file, &mut [0u8; 1]) {
        Ok(_) | Err(Errno::OPNOTSUPP) => return Ok(Vec::new()),
        Err(Errno::RANGE) => {}
        Err(error) => return Err(error),
    }
    let mut list = Vec::with_capacity(XATTR_MAX);
    rustix::fs::flistxattr(&file, spare_capacity(&mut list))?;
    let all = list.split_inclusive(|byte| *byte == 0).filter(|name| name.starts_with(XATTR_PREFIX));
    let mut names: Vec<_> = all.flat_map(CStr::from_bytes_with_nul).map(CString::from).collect();
    names.sort_unstable();
    Ok(names)
}
