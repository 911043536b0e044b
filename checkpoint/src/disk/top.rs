//! A handle on the top of a tree, through which no path can follow a link or lead out.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::descriptor_path;
use crate::{Error, Result};

/// The longest path that the kernel takes in one call.
const MAX_STEP: usize = 4095;
const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Directories are opened afresh from the top, so a walk holds few descriptors at any depth.
pub struct Top {
    descriptor: OwnedFd,
    /// What errors call it.
    path: PathBuf,
}

impl Top {
    pub fn open(path: &Path) -> Result<Self> {
        match rustix::fs::open(path, DIRECTORY | OFlags::PATH, Mode::empty()) {
            Ok(descriptor) => Ok(Self { descriptor, path: path.into() }),
            Err(cause) => {
                Err(Error::Local { action: "open", path: path.into(), cause: cause.into() })
            }
        }
    }

    /// A directory in this tree that errors name as if it were this top.
    pub fn stand_in(&self, path: &[u8]) -> rustix::io::Result<Self> {
        Ok(Self { descriptor: self.reach(path)?, path: self.path.clone() })
    }

    /// Opens a directory for use as the parent in other calls. It needs no permission of its own.
    pub fn reach(&self, path: &[u8]) -> rustix::io::Result<OwnedFd> {
        if path.is_empty() {
            return rustix::io::fcntl_dupfd_cloexec(&self.descriptor, 0);
        }
        self.descend(path, OFlags::PATH)
    }

    /// Opens a directory for reading.
    pub fn read(&self, path: &[u8]) -> rustix::io::Result<OwnedFd> {
        if path.is_empty() {
            return rustix::fs::open(descriptor_path(self), DIRECTORY, Mode::empty());
        }
        self.descend(path, OFlags::RDONLY)
    }

    pub fn full_path(&self, path: &[u8]) -> PathBuf {
        if path.is_empty() { self.path.clone() } else { self.path.join(OsStr::from_bytes(path)) }
    }

    pub fn error(&self, action: &'static str, path: &[u8], cause: impl Into<io::Error>) -> Error {
        Error::Local { action, path: self.full_path(path), cause: cause.into() }
    }

    fn descend(&self, mut path: &[u8], access: OFlags) -> rustix::io::Result<OwnedFd> {
        let step = |from: &Option<OwnedFd>, path: &[u8], access| {
            let from = from.as_ref().unwrap_or(&self.descriptor);
            let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
            rustix::fs::openat2(from, path, DIRECTORY | access, Mode::empty(), resolve)
        };
        let mut reached = None;
        while path.len() > MAX_STEP {
            let slash = path[..MAX_STEP].iter().rposition(|byte| *byte == b'/');
            let slash = slash.ok_or(Errno::NAMETOOLONG)?;
            reached = Some(step(&reached, &path[..slash], OFlags::PATH)?);
            path = &path[slash + 1..];
        }
        step(&reached, path, access)
    }
}

impl AsFd for Top {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Whether an error means that the entry was removed, moved away, or replaced by another kind.
pub fn has_vanished(error: Errno) -> bool {
    matches!(error, Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO | Errno::XDEV)
}
