//! Tracks which directories of one root the next capture must scan.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::Subtree;
use super::inotify::{DirectoryEvent, Inotify};
use super::mounts::MountMonitor;
use crate::Root;
use crate::disk::{FileStat, Inode, RootHandle};
use crate::format::chunk::Blob;

/// A directory as the last capture that scanned it found it.
pub struct WatchedDirectory {
    /// `None` for the root directory.
    pub parent: Option<Inode>,
    pub subtree: Subtree,
    /// The directory and every file in it had a watch before their `stat` was taken.
    pub is_fully_watched: bool,
    /// The next capture must scan the directory even if it has no event.
    pub needs_rescan: bool,
}

pub struct RootWatcher {
    inotify: Inotify,
    mounts: MountMonitor,
    root: Root,
    root_inode: Inode,
    directories: HashMap<Inode, WatchedDirectory>,
    /// The directories to scan, and all their ancestors. Only a finished capture empties this.
    dirty: HashSet<Inode>,
    /// The directories that have been deleted since the last finished capture.
    deleted: Vec<Inode>,
}

impl RootWatcher {
    /// Returns `None` if the root cannot be watched. The capture that follows adds the watches.
    pub fn new(root: &Root, handle: &RootHandle) -> Option<Self> {
        Some(Self {
            mounts: MountMonitor::if_watchable(handle)?,
            inotify: Inotify::new()?,
            root: root.clone(),
            root_inode: FileStat::of(handle).ok()?.inode,
            directories: HashMap::new(),
            dirty: HashSet::new(),
            deleted: Vec::new(),
        })
    }

    pub fn inotify(&self) -> &Inotify {
        &self.inotify
    }

    /// Marks as dirty the directories that had events or that hold one of `mapped_files`.
    ///
    /// Returns `false` if the watcher cannot be relied on and must be dropped. That includes the
    /// case that the last capture's listing is not among `stored_roots`, because the store may then
    /// lack the chunks of the subtrees that would be reused.
    #[must_use]
    pub fn process_events(
        &mut self,
        root: &Root,
        handle: &RootHandle,
        mapped_files: &HashSet<Inode>,
        stored_roots: &HashSet<Blob>,
    ) -> bool {
        let last_capture = self.directories.get(&self.root_inode);
        let is_valid = FileStat::of(handle).is_ok_and(|stat| stat.inode == self.root_inode)
            && root.has_same_exclusions(&self.root)
            && last_capture.is_some_and(|last| stored_roots.contains(&last.subtree.listing))
            && !self.mounts.has_changed();
        if !is_valid {
            return false;
        }
        for file in mapped_files {
            if let Some(directory) = self.inotify.directory_of(file) {
                self.mark_dirty(directory);
            }
        }
        let Some(events) = self.inotify.drain(self.root_inode) else { return false };
        for event in events {
            match event {
                DirectoryEvent::Changed(directory) => self.mark_dirty(directory),
                DirectoryEvent::Deleted(directory) => {
                    self.mark_dirty(directory);
                    self.directories.remove(&directory);
                    self.deleted.push(directory);
                }
            }
        }
        true
    }

    /// Whether no capture has been recorded yet.
    pub fn is_new(&self) -> bool {
        self.directories.is_empty()
    }

    /// The subtree at `directory`, if nothing in it has changed and it is still in `parent`.
    pub fn unchanged_subtree(&self, parent: Inode, directory: Inode) -> Option<&Subtree> {
        let watched = self.directories.get(&directory)?;
        let is_unchanged = watched.parent == Some(parent) && !self.dirty.contains(&directory);
        is_unchanged.then_some(&watched.subtree)
    }

    /// Whether every file in this directory whose `stat` is cached has a watch.
    pub fn is_fully_watched(&self, directory: Inode) -> bool {
        self.directories.get(&directory).is_some_and(|watched| watched.is_fully_watched)
    }

    /// Records the directories that a finished capture scanned. Returns the directories that were
    /// deleted, which the stat cache can forget.
    pub fn record_capture(&mut self, scanned: Vec<(Inode, WatchedDirectory)>) -> Vec<Inode> {
        for directory in mem::take(&mut self.dirty) {
            self.directories.remove(&directory);
        }
        let still_dirty: Vec<_> = scanned
            .iter()
            .filter(|(_, watched)| watched.needs_rescan || !watched.is_fully_watched)
            .map(|(directory, _)| *directory)
            .collect();
        self.directories.extend(scanned);
        for directory in still_dirty {
            self.mark_dirty(directory);
        }
        mem::take(&mut self.deleted)
    }

    /// Marks a directory and its ancestors. It stops at one that is dirty already.
    fn mark_dirty(&mut self, mut directory: Inode) {
        while self.dirty.insert(directory)
            && let Some(watched) = self.directories.get(&directory)
            && let Some(parent) = watched.parent
        {
            directory = parent;
        }
    }
}
