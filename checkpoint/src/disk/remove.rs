//! Deletes a tree of any depth and any modes, with two descriptors and no recursion.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{Inode, Mount, Stamp, names, set_mode};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Deletes `path` and all that is under it, if it exists. It follows no link, and fails rather
/// than empty something that is mounted under `path`. Blocks.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the path does not end in a name"));
    };
    match rustix::fs::open(Path::new(".").join(parent), HANDLE, Mode::empty()) {
        Err(Errno::NOENT) => Ok(()),
        parent => remove_entry(parent?, &CString::new(name.as_bytes())?),
    }
}

/// A directory that is being emptied.
struct Level {
    name: CString,
    inode: Inode,
    remaining: Vec<CString>,
}

pub fn remove_entry(parent: impl AsFd, name: &CStr) -> io::Result<()> {
    let (mount, kind) = match Mount::of(&parent, name) {
        Err(Errno::NOENT) => return Ok(()),
        other => other?,
    };
    if !kind.is_dir() {
        return Ok(unlink(&parent, name, AtFlags::empty())?);
    }
    let (mut current, top) = enter(&parent, name.into(), mount)?;
    let mut levels = vec![top];
    while let Some(mut level) = levels.pop() {
        if let Some(name) = level.remaining.pop() {
            levels.push(level);
            match unlink(&current, &name, AtFlags::empty()) {
                Err(Errno::ISDIR) => {
                    let (directory, level) = enter(&current, name, mount)?;
                    current = directory;
                    levels.push(level);
                }
                other => other?,
            }
        } else if let Some(above) = levels.last() {
            current = rustix::fs::openat(&current, c"..", HANDLE, Mode::empty())?;
            if Stamp::from(rustix::fs::fstat(&current)?).inode != above.inode {
                return Err(io::Error::other("a directory was moved while it was being deleted"));
            }
            unlink(&current, &level.name, AtFlags::REMOVEDIR)?;
        }
    }
    Ok(unlink(&parent, name, AtFlags::REMOVEDIR)?)
}

fn enter(parent: impl AsFd, name: CString, mount: Mount) -> io::Result<(OwnedFd, Level)> {
    let handle = rustix::fs::openat(parent, &name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
    if Mount::of(&handle, c"")?.0 != mount {
        return Err(io::Error::other(format!("{name:?} is a mount point")));
    }
    let stamp = Stamp::from(rustix::fs::fstat(&handle)?);
    if stamp.permissions() & 0o700 != 0o700 {
        set_mode(&handle, 0o700)?;
    }
    let directory = rustix::fs::openat(&handle, c".", HANDLE - OFlags::PATH, Mode::empty())?;
    let remaining = names(&directory)?;
    Ok((directory, Level { name, inode: stamp.inode, remaining }))
}

fn unlink(parent: impl AsFd, name: &CStr, flags: AtFlags) -> rustix::io::Result<()> {
    match rustix::fs::unlinkat(parent, name, flags) {
        Err(Errno::NOENT) => Ok(()),
        other => other,
    }
}
