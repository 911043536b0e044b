//! Remembers what each file held when it last had a certain `stat`, so that it need not be read.
//!
//! The cache speaks only of the disk. A capture checks for itself that its history holds the
//! chunks, so a dropped draft or a failed commit cannot make the cache wrong.

use std::collections::HashMap;
use std::ffi::CString;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::Root;
use crate::disk::{Inode, Stamp};
use crate::format::directory::Directory;
use crate::format::pack::Blob;
use crate::threads::lock;

/// What captures and restores have learnt about the files on disk. Clones share it.
#[derive(Clone, Default)]
pub struct StatCache(Arc<Mutex<HashMap<PathBuf, Arc<SeenRoot>>>>);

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
    pub fn knows(&self, root: &Root) -> bool {
        lock(&self.0).contains_key(&root.path)
    }

    pub(crate) fn get(&self, root: &Root) -> Arc<SeenRoot> {
        lock(&self.0).get(&root.path).cloned().unwrap_or_default()
    }

    pub(crate) fn set(&self, root: &Root, seen: SeenRoot) {
        lock(&self.0).insert(root.path.clone(), Arc::new(seen));
    }
}

impl fmt::Debug for StatCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("StatCache").finish_non_exhaustive()
    }
}
