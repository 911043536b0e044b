//! Lends the owner the permissions that a directory denies, and takes them back.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use rustix::fs::Mode;
use rustix::io::{Errno, Result};

use super::{Stamp, Top, descriptor_path};
use crate::threads::lock;

/// Changes the mode of the very file that a descriptor holds, even one opened with `O_PATH`.
pub fn set_mode(file: impl AsFd, mode: u32) -> Result<()> {
    rustix::fs::chmod(descriptor_path(&file), Mode::from_raw_mode(mode))
}

/// The loans in one tree. They last until this is dropped, since what lies under a directory
/// is reached through it.
pub struct Loans<'a> {
    top: &'a Top,
    /// The owner's bits that every opened directory must have.
    needed: u32,
    granted: Mutex<Vec<(Vec<u8>, Stamp)>>,
}

impl<'a> Loans<'a> {
    pub fn for_reading(top: &'a Top) -> Self {
        Self { top, needed: 0o500, granted: Mutex::default() }
    }

    pub fn for_writing(top: &'a Top) -> Self {
        Self { top, needed: 0o700, granted: Mutex::default() }
    }

    /// Opens a directory for reading, and returns it with its stamp from before any loan.
    pub fn open(&self, path: &[u8]) -> Result<(OwnedFd, Stamp)> {
        let directory = match self.top.read(path) {
            Err(Errno::ACCESS) => self.top.reach(path)?,
            opened => {
                let directory = opened?;
                let stamp = Stamp::from(rustix::fs::fstat(&directory)?);
                if stamp.permissions() & self.needed == self.needed || self.is_allowed(&directory) {
                    return Ok((directory, stamp));
                }
                directory
            }
        };
        let stamp = Stamp::from(rustix::fs::fstat(&directory)?);
        // Another's directory cannot be lent, and whatever it denies fails in its own place.
        if set_mode(&directory, stamp.permissions() | self.needed).is_ok() {
            lock(&self.granted).push((path.to_vec(), stamp));
        }
        Ok((self.top.read(path)?, stamp))
    }

    /// Ends the loans, leaving as they are the directories whose mode the caller will set.
    pub fn forgive(self, is_set_by_caller: impl Fn(&[u8]) -> bool) {
        lock(&self.granted).retain(|(path, _)| !is_set_by_caller(path));
    }

    /// Whether privilege makes a loan needless.
    fn is_allowed(&self, directory: &OwnedFd) -> bool {
        let access = rustix::fs::Access::from_bits_truncate(self.needed >> 6);
        rustix::fs::accessat(directory, c".", access, rustix::fs::AtFlags::EACCESS).is_ok()
    }

    fn repay(&self, path: &[u8], before: &Stamp) -> Result<()> {
        let directory = self.top.reach(path)?;
        let found = Stamp::from(rustix::fs::fstat(&directory)?);
        let is_as_lent = found.inode == before.inode
            && found.permissions() == before.permissions() | self.needed;
        if is_as_lent { set_mode(&directory, before.permissions()) } else { Ok(()) }
    }
}

impl Drop for Loans<'_> {
    fn drop(&mut self) {
        for (path, before) in lock(&self.granted).iter().rev() {
            // A directory that has gone is owed nothing.
            self.repay(path, before).ok();
        }
    }
}
