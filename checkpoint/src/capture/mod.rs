//! Turns directories on disk into a tree of chunks.
//!
//! Each root is scanned against the stat cache, the files that changed are read, and the
//! listings are then written from the leaves up.

mod assemble;
mod read;
mod scan;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use crate::chunks::Packer;
use crate::disk::{Inode, Loans, Stamp, Top};
use crate::stat_cache::SeenRoot;
use crate::{Progress, Result, Root, StatCache, Tree};

/// What the caller knows about changes that `stat` does not show.
#[derive(Clone, Debug, Default)]
pub struct Hint {
    reread: Vec<PathBuf>,
}

impl Hint {
    /// Names files that are mapped writable, whose times a write may not change. They are read
    /// in this capture and in the next one that lacks them, under any of their names.
    pub fn reread(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { reread: paths.into_iter().collect() }
    }
}

/// What the steps of capturing one root share.
struct Source<'a> {
    root: &'a Root,
    top: &'a Top,
    seen: &'a SeenRoot,
    packer: &'a Packer,
    mapped: &'a HashSet<Inode>,
    progress: &'a Progress,
}

impl Source<'_> {
    /// The stamp, which was taken after `since`, if the next capture may rely on it.
    fn trusted(&self, stamp: Stamp, since: Duration) -> Option<Stamp> {
        stamp.settled(since).filter(|stamp| !self.mapped.contains(&stamp.inode))
    }
}

pub fn capture(
    packer: &Packer,
    roots: &[Root],
    cache: &StatCache,
    hint: &Hint,
    progress: &Progress,
) -> Result<Tree> {
    let mapped = hint.reread.iter().flat_map(rustix::fs::stat);
    let mapped = mapped.map(|stat| Stamp::from(stat).inode).collect();
    let mut assembly = assemble::Assembly::new(packer);
    for root in roots {
        let (top, seen) = (Top::open(&root.path)?, cache.get(root));
        let source = Source { root, top: &top, seen: &seen, packer, mapped: &mapped, progress };
        let loans = Loans::for_reading(&top);
        let mut scan = scan::scan(&source, &loans)?;
        read::read_changed(&source, &mut scan)?;
        progress.catch_up();
        drop(loans);
        cache.set(root, assembly.add(&source, scan)?);
    }
    assembly.finish()
}
