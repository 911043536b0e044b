//! Whether a root is watched, and when to start watching it.

use super::{RootWatcher, quota};
use crate::Root;
use crate::disk::RootHandle;

/// A root with fewer entries is scanned in under a millisecond, and is not worth an inotify
/// instance.
const MIN_ENTRIES: usize = 256;

#[derive(Default)]
pub enum WatchState {
    /// The root is not watched. The next full scan decides whether it should be.
    #[default]
    Off,
    /// The next capture that runs without stopping the writers should add the watches.
    Pending,
    /// The root is watched.
    Active(Box<RootWatcher>),
    /// The file system or a limit prevented watching, and would do so again.
    Unavailable,
}

impl WatchState {
    /// The state after a full scan that found this many entries.
    pub fn after_full_scan(entries: usize) -> Self {
        let fits = (MIN_ENTRIES..quota::WATCHES.available()).contains(&entries);
        if fits && quota::INSTANCES.available() > 0 { Self::Pending } else { Self::Off }
    }

    pub fn start(root: &Root, handle: &RootHandle) -> Self {
        match RootWatcher::new(root, handle) {
            Some(watcher) => Self::Active(Box::new(watcher)),
            None => Self::Unavailable,
        }
    }

    pub fn watcher(&self) -> Option<&RootWatcher> {
        if let Self::Active(watcher) = self { Some(watcher) } else { None }
    }
}
