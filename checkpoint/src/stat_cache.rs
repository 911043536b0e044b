//! Remembers what each file held when it last had a certain `stat`, so that it need not be read.
//!
//! The cache speaks only of the disk. A capture checks for itself that its history holds the
//! chunks, so a dropped draft or a failed commit cannot make the cache wrong.

use std::collections::HashMap;
use std::ffi::CString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use crate::Root;
use crate::disk::{Inode, Stamp};
use crate::format::directory::Directory;
use crate::format::pack::Blob;
use crate::threads::lock;
use crate::watch::Watching;

/// What captures and restores have learnt about the files on disk. Clones share it.
#[derive(Clone, Default)]
pub struct StatCache(Arc<Mutex<HashMap<PathBuf, Slot>>>);

/// A watch vouches only for the stamps that were taken under it, so the two are set together.
type Slot = (Arc<SeenRoot>, Watching);

/// Directories are found by inode, so one that is renamed is not read again.
pub type SeenRoot = HashMap<Inode, Arc<SeenDirectory>>;

pub struct SeenDirectory {
    /// While this holds, the names are those in `directory` and `left_out`.
    pub stamp: Option<Stamp>,
    pub directory: Directory,
    /// For each entry, the stamp under which it is still true.
    pub stamps: Vec<Option<Stamp>>,
    pub left_out: Vec<CString>,
    /// `directory`, encoded.
    pub listing: Blob,
}

impl StatCache {
    /// Whether it has learnt anything about `root`. If not, a capture reads every file there.
    pub fn contains(&self, root: &Root) -> bool {
        lock(&self.0).contains_key(&root.path)
    }

    /// Whether a capture of `root` with [`CaptureOptions::writers_running_since`](crate::CaptureOptions::writers_running_since) would
    /// start to watch it, so that later ones look only at what changed.
    pub fn is_watch_pending(&self, root: &Root) -> bool {
        matches!(lock(&self.0).get(&root.path), Some((_, Watching::Due)))
    }

    /// The watch leaves the cache, so a capture that fails loses it and the next one walks.
    pub(crate) fn borrow(&self, root: &Root) -> Slot {
        let mut slots = lock(&self.0);
        let slot = slots.get_mut(&root.path);
        slot.map(|(seen, watching)| (seen.clone(), mem::take(watching))).unwrap_or_default()
    }

    /// Ends a [`Self::borrow`], after `change` has brought what was seen up to date in place.
    pub(crate) fn give_back(&self, root: &Root, slot: Slot, change: impl FnOnce(&mut SeenRoot)) {
        let (mut slots, (mut seen, watching)) = (lock(&self.0), slot);
        if slots.remove(&root.path).is_some() {
            change(Arc::make_mut(&mut seen));
            slots.insert(root.path.clone(), (seen, watching));
        }
    }

    pub(crate) fn set(&self, root: &Root, seen: SeenRoot, watching: Watching) {
        lock(&self.0).insert(root.path.clone(), (Arc::new(seen), watching));
    }
}

impl fmt::Debug for StatCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StatCache").finish_non_exhaustive()
    }
}
