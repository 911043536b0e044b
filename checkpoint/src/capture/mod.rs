//! Turns directories on disk into a tree of chunks.
//!
//! Each root is scanned against the stat cache, the files that changed are read, and the
//! listings are then written from the leaves up.

mod allowance;
mod assemble;
mod read;
mod scan;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use allowance::Allowance;

use crate::chunks::Packer;
use crate::disk::{Inode, Loans, Stamp, Top};
use crate::stat_cache::SeenRoot;
use crate::{Progress, Result, Root, StatCache, Tree};

/// What the caller knows about changes that `stat` does not show.
#[derive(Clone, Debug, Default)]
pub struct Hint {
    reread: Vec<PathBuf>,
    listed_at: Option<Duration>,
}

impl Hint {
    /// Names files that are mapped writable, whose times a write may not change. They are read
    /// in this capture and in the next one that lacks them, under any of their names.
    pub fn reread(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { reread: paths.into_iter().collect(), listed_at: None }
    }

    /// Says that the writers went on running after `moment`, which came before the mapped files
    /// were listed. A file that changed since may have been mapped since, so the next capture
    /// reads it too.
    #[must_use]
    pub fn running_since(self, moment: SystemTime) -> Self {
        Self { listed_at: Some(moment.duration_since(UNIX_EPOCH).unwrap_or_default()), ..self }
    }
}

/// What the steps of capturing one root share.
struct Source<'a> {
    root: &'a Root,
    top: &'a Top,
    seen: &'a SeenRoot,
    packer: &'a Packer,
    mapped: &'a HashSet<Inode>,
    listed_at: Option<Duration>,
    allowance: &'a Allowance,
    progress: &'a Progress,
}

impl Source<'_> {
    /// The stamp, which was taken after `since`, if the next capture may rely on it.
    fn trusted(&self, stamp: Stamp, since: Duration) -> Option<Stamp> {
        let since = self.listed_at.map_or(since, |listed_at| listed_at.min(since));
        stamp.settled(since).filter(|stamp| !self.mapped.contains(&stamp.inode))
    }
}

/// `None` if there is more to read than the allowance.
pub fn capture(
    packer: &Packer,
    roots: &[Root],
    cache: &StatCache,
    hint: &Hint,
    allowance: &Allowance,
    progress: &Progress,
) -> Result<Option<Tree>> {
    let mapped = hint.reread.iter().flat_map(rustix::fs::stat);
    let mapped = mapped.map(|stat| Stamp::from(stat).inode).collect();
    let mut assembly = assemble::Assembly::new(packer);
    for root in roots {
        let (top, seen) = (Top::open(&root.path)?, cache.get(root));
        let source = Source {
            root,
            top: &top,
            seen: &seen,
            packer,
            mapped: &mapped,
            listed_at: hint.listed_at,
            allowance,
            progress,
        };
        let loans = Loans::for_reading(&top);
        let Some(mut scan) = scan::scan(&source, &loans)? else { return Ok(None) };
        read::read_changed(&source, &mut scan)?;
        progress.catch_up();
        drop(loans);
        cache.set(root, assembly.add(&source, scan)?);
    }
    assembly.finish().map(Some)
}
