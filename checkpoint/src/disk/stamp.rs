//! The part of a `stat` that changes whenever the file does.

use std::time::Duration;

use rustix::fs::{FileType, Stat};

use crate::format::directory::{Attributes, Time};

/// Two ticks of the slowest clock that the kernel stamps files with.
pub const SETTLING_TIME: Duration = Duration::from_millis(20);
/// The same for a file system that keeps whole seconds, or even ones.
const COARSE_SETTLING_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inode {
    device: u64,
    number: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub inode: Inode,
    pub size: u64,
    pub modified: Time,
    changed: Time,
    mode: u32,
    pub has_other_names: bool,
}

impl From<Stat> for Stamp {
    fn from(stat: Stat) -> Self {
        Self {
            inode: Inode { device: stat.st_dev, number: stat.st_ino },
            size: stat.st_size as u64,
            modified: Time { seconds: stat.st_mtime, nanoseconds: stat.st_mtime_nsec as u32 },
            changed: Time { seconds: stat.st_ctime, nanoseconds: stat.st_ctime_nsec as u32 },
            mode: stat.st_mode,
            has_other_names: stat.st_nlink > 1,
        }
    }
}

impl Stamp {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    pub fn attributes(&self, xattrs: Vec<(std::ffi::CString, Vec<u8>)>) -> Attributes {
        Attributes { mode: self.permissions(), modified: self.modified, xattrs }
    }

    /// The stamp, if any edit after the moment `since` is sure to change it. An edit in the same
    /// clock tick as the last one would not.
    pub fn settled(self, since: Duration) -> Option<Self> {
        let Time { seconds, nanoseconds } = self.changed;
        let margin = if nanoseconds == 0 { COARSE_SETTLING_TIME } else { SETTLING_TIME };
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        (changed.saturating_add(margin) <= since).then_some(self)
    }
}

/// The time since the epoch, on the clock that files are stamped with.
pub fn now() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}
