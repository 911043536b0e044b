//! Local trees: reaching into them without following links, at any depth and under any mode.

mod loans;
mod places;
mod remove;
mod stamp;
mod top;
pub mod xattrs;

use std::ffi::{CStr, CString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, RawDir, StatxFlags};

pub use loans::{Loans, set_mode};
pub use places::{Places, join};
pub use remove::{remove_entry, remove_tree};
pub use stamp::{Inode, SETTLING_TIME, Stamp, now};
pub use top::{Top, has_vanished};

/// The directory, at the top of a root, in which a restore does its work.
pub const STAGING: &CStr = c".agentd-restore-5f0c91d7";

/// Whether a directory is missing or holds nothing but what a crashed restore left. Blocks.
pub fn is_empty_directory(path: &Path) -> io::Result<bool> {
    let entries = match std::fs::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
        other => other?,
    };
    for entry in entries {
        if entry?.file_name().as_encoded_bytes() != STAGING.to_bytes() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A path to the very file that a descriptor holds, for calls that take no descriptor.
pub fn descriptor_path(descriptor: impl AsFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd())
}

/// The sorted names in a newly opened directory.
pub fn names(directory: impl AsFd) -> rustix::io::Result<Vec<CString>> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(directory, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            names.push(entry.file_name().to_owned());
        }
    }
    names.sort_unstable();
    // A directory that changes while it is read can give a name twice.
    names.dedup();
    Ok(names)
}

/// Tells mounts apart, even two of one file system.
#[derive(Clone, Copy, PartialEq)]
pub struct Mount {
    id: u64,
    device: (u32, u32),
}

impl Mount {
    /// The mount and kind of the entry `name`, or of the descriptor itself if the name is empty.
    pub fn of(parent: impl AsFd, name: &CStr) -> rustix::io::Result<(Self, FileType)> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
        let stat = rustix::fs::statx(parent, name, flags, StatxFlags::MNT_ID | StatxFlags::TYPE)?;
        // Files on an overlay report the device of their layer, so the id decides where there is one.
        let mount = match stat.stx_mnt_id {
            0 => Self { id: 0, device: (stat.stx_dev_major, stat.stx_dev_minor) },
            id => Self { id, device: (0, 0) },
        };
        Ok((mount, FileType::from_raw_mode(stat.stx_mode.into())))
    }
}
