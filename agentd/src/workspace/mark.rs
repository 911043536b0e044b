//! Recognises a directory again without leaving anything in it.

use std::{fs::File, io, os::unix::fs::MetadataExt, path::Path, time::SystemTime};

use rustix::fs::fstatvfs;
use serde::{Deserialize, Serialize};

/// The identity of one directory on one file system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    file_system: u64,
    inode: u64,
    /// Inode numbers are reused at once, so a directory made anew differs only in this.
    born: Option<SystemTime>,
    /// The change time, which only rises. A disk cloned from the same image has the same inode and
    /// birth time, and an earlier change time.
    changed: (i64, i64),
}

impl Mark {
    pub fn set(path: &Path) -> io::Result<Self> {
        let directory = File::open(path)?;
        // Setting the mode that it has moves the change time alone. Only the owner may.
        directory.set_permissions(directory.metadata()?.permissions()).ok();
        Self::read(&directory)
    }

    pub fn is_on(&self, path: &Path) -> bool {
        File::open(path).and_then(|directory| Self::read(&directory)).is_ok_and(|found| {
            (found.file_system, found.inode, found.born)
                == (self.file_system, self.inode, self.born)
                && found.changed >= self.changed
        })
    }

    fn read(directory: &File) -> io::Result<Self> {
        let metadata = directory.metadata()?;
        Ok(Self {
            file_system: fstatvfs(directory)?.f_fsid,
            inode: metadata.ino(),
            born: metadata.created().ok(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}
