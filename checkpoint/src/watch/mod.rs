//! Knows which parts of a root cannot have changed since its last capture.
//!
//! A capture watches each directory and file before it relies on its stamp. The next one visits
//! the directories with events, those that events cannot speak for, and their ancestors. On any
//! doubt the [`Watch`] is dropped, and the root is walked.

mod events;
mod mounts;
mod quota;

use std::collections::{HashMap, HashSet};
use std::mem;
use std::ops::AddAssign;

pub use events::Events;

use crate::Root;
use crate::disk::{Inode, Stamp, Top};
use crate::format::pack::Blob;
use events::Change;
use mounts::Mounts;

/// A root with fewer entries is walked in under a millisecond, and is not worth an instance.
const MIN_ENTRIES: usize = 256;

#[derive(Default)]
pub enum Watching {
    #[default]
    No,
    /// The next capture that freezes nobody should set the watches.
    Due,
    Yes(Box<Watch>),
    /// The file system or a limit forbade it, and would again.
    Refused,
}

impl Watching {
    /// What follows a walk that found so many entries.
    pub fn after_walk(entries: usize) -> Self {
        let fits = (MIN_ENTRIES..quota::WATCHES.left()).contains(&entries);
        if fits && quota::INSTANCES.left() > 0 { Self::Due } else { Self::No }
    }

    pub fn start(root: &Root, top: &Top) -> Self {
        Watch::new(root, top).map_or(Self::Refused, |watch| Self::Yes(watch.into()))
    }
}

/// What a directory and all under it add up to.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub files: u64,
    pub bytes: u64,
    pub entries: usize,
    pub listing_bytes: usize,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.entries += other.entries;
        self.listing_bytes += other.listing_bytes;
    }
}

#[derive(Clone, Default)]
pub struct Subtree {
    pub listing: Blob,
    pub totals: Totals,
}

/// A directory as a capture left it.
pub struct Visited {
    pub parent: Option<Inode>,
    pub subtree: Subtree,
    /// It and every file in it were watched before they were stamped.
    pub is_covered: bool,
    /// Something in it needs a look even without an event.
    pub is_restless: bool,
}

pub struct Watch {
    pub events: Events,
    mounts: Mounts,
    root: Root,
    top: Inode,
    directories: HashMap<Inode, Visited>,
    /// The directories to visit, with all their ancestors. Only a finished capture empties it.
    stale: HashSet<Inode>,
    deleted: Vec<Inode>,
}

impl Watch {
    fn new(root: &Root, top: &Top) -> Option<Self> {
        Some(Self {
            mounts: Mounts::if_fit(top)?,
            events: Events::new()?,
            root: root.clone(),
            top: inode_of(top)?,
            directories: HashMap::new(),
            stale: HashSet::new(),
            deleted: Vec::new(),
        })
    }

    /// Takes in what happened since the last capture. `None` if that is in doubt, or if the last
    /// capture's listing is not among those whose chunks are all `held`.
    pub fn catch_up(
        mut self: Box<Self>,
        root: &Root,
        top: &Top,
        mapped: &HashSet<Inode>,
        held: &HashSet<Blob>,
    ) -> Option<Box<Self>> {
        let still_applies = inode_of(top) == Some(self.top)
            && root.excludes_the_same(&self.root)
            && held.contains(&self.directories.get(&self.top)?.subtree.listing)
            && !self.mounts.have_changed();
        if !still_applies {
            return None;
        }
        for file in mapped {
            self.mark(self.events.directory_of(file));
        }
        for change in self.events.drain()? {
            let (Change::In(directory) | Change::Deleted(directory)) = change;
            self.mark(Some(directory));
            if matches!(change, Change::Deleted(_)) {
                self.directories.remove(&directory);
                self.deleted.push(directory);
            }
        }
        Some(self)
    }

    /// Whether it has recorded no capture yet.
    pub fn is_new(&self) -> bool {
        self.directories.is_empty()
    }

    /// The subtree at `directory`, if nothing in it has changed.
    pub fn unchanged(&self, parent: Inode, directory: Inode) -> Option<&Subtree> {
        let visited = self.directories.get(&directory)?;
        (visited.parent == Some(parent) && !self.stale.contains(&directory))
            .then_some(&visited.subtree)
    }

    /// Whether the files whose stamps the cache trusts in this directory have their watches.
    pub fn covers(&self, directory: Inode) -> bool {
        self.directories.get(&directory).is_some_and(|visited| visited.is_covered)
    }

    /// Takes in a finished capture. Returns the directories that the cache can forget.
    pub fn record(&mut self, visited: Vec<(Inode, Visited)>) -> Vec<Inode> {
        for directory in mem::take(&mut self.stale) {
            self.directories.remove(&directory);
        }
        let restless = visited.iter().filter(|(_, it)| it.is_restless || !it.is_covered);
        let restless: Vec<_> = restless.map(|(directory, _)| *directory).collect();
        self.directories.extend(visited);
        restless.into_iter().for_each(|directory| self.mark(Some(directory)));
        mem::take(&mut self.deleted)
    }

    fn mark(&mut self, mut next: Option<Inode>) {
        while let Some(directory) = next.filter(|directory| self.stale.insert(*directory)) {
            next = self.directories.get(&directory).and_then(|visited| visited.parent);
        }
    }
}

fn inode_of(top: &Top) -> Option<Inode> {
    Some(Stamp::from(rustix::fs::fstat(top).ok()?).inode)
}
