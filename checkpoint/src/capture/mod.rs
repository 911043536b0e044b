//! Turns directories on disk into a tree of chunks.
//!
//! Each root is scanned against the stat cache, the files that changed are read, and the
//! listings are then written from the leaves up. Where a root is watched, the scan leaves out
//! the subtrees in which nothing happened.

mod allowance;
mod assemble;
mod chunker;
mod read;
mod scan;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use allowance::Allowance;
use assemble::Added;

use crate::chunks::Packer;
use crate::disk::{Inode, Loans, Stamp, Top};
use crate::format::pack::Blob;
use crate::stat_cache::SeenRoot;
use crate::watch::{Watch, Watching};
use crate::{Progress, Result, Root, StatCache, Tree};

/// What the caller knows about changes that `stat` does not show.
#[derive(Clone, Debug, Default)]
pub struct CaptureOptions {
    reread: Vec<PathBuf>,
    listed_at: Option<Duration>,
    walks: bool,
}

impl CaptureOptions {
    /// Names files that are mapped writable, whose times a write may not change. They are read
    /// in this capture and in the next one that lacks them, under any of their names.
    pub fn with_mapped_files(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { reread: paths.into_iter().collect(), ..Self::default() }
    }

    /// Says that the writers went on running after `moment`, which came before the mapped files
    /// were listed. A file that changed since may have been mapped since, so the next capture
    /// reads it too.
    #[must_use]
    pub fn writers_running_since(self, moment: SystemTime) -> Self {
        Self { listed_at: Some(moment.duration_since(UNIX_EPOCH).unwrap_or_default()), ..self }
    }

    /// With `true`, the capture looks at every entry, whatever the watches say, and ends them.
    #[must_use]
    pub fn full_scan(self, walks: bool) -> Self {
        Self { walks, ..self }
    }
}

/// What the steps of capturing one root share.
struct Source<'a> {
    root: &'a Root,
    top: &'a Top,
    seen: &'a SeenRoot,
    watch: Option<&'a Watch>,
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

/// `None` if there is more to read than the allowance. `held` are listings of roots all of whose
/// chunks the packer holds.
pub fn capture(
    packer: &Packer,
    held: &HashSet<Blob>,
    roots: &[Root],
    cache: &StatCache,
    hint: &CaptureOptions,
    allowance: &Allowance,
    progress: &Progress,
) -> Result<Option<Tree>> {
    let mapped: Vec<_> = hint.reread.iter().flat_map(rustix::fs::stat).collect();
    // A map that cannot be found by its name may be of any file.
    let walks = hint.walks || mapped.len() < hint.reread.len();
    let mapped = mapped.into_iter().map(|stat| Stamp::from(stat).inode).collect();
    let mut assembly = assemble::Assembly::new(packer);
    for root in roots {
        let top = Top::open(&root.path)?;
        let (seen, watching) = cache.borrow(root);
        let watching = match watching {
            Watching::Yes(_) if walks => Watching::No,
            Watching::Yes(watch) => {
                watch.catch_up(root, &top, &mapped, held).map_or(Watching::No, Watching::Yes)
            }
            // Setting the watches takes longer than a walk, so nobody is kept frozen for it.
            Watching::Due if hint.listed_at.is_some() && !walks => Watching::start(root, &top),
            other => other,
        };
        let source = Source {
            root,
            top: &top,
            seen: &seen,
            watch: if let Watching::Yes(watch) = &watching { Some(watch) } else { None },
            packer,
            mapped: &mapped,
            listed_at: hint.listed_at,
            allowance,
            progress,
        };
        let loans = Loans::for_reading(&top);
        let Some(mut scan) = scan::scan(&source, &loans)? else {
            cache.give_back(root, (seen, watching), |_| {});
            return Ok(None);
        };
        read::read_changed(&source, &mut scan)?;
        progress.catch_up();
        drop(loans);
        let Added { directories, visited, entries } = assembly.add(&source, scan)?;
        match watching {
            Watching::Yes(mut watch) => {
                let (is_first, deleted) = (watch.is_new(), watch.record(visited));
                let next = if watch.events.has_failed() {
                    Watching::Refused
                } else {
                    Watching::Yes(watch)
                };
                cache.give_back(root, (seen, next), |seen| {
                    if is_first {
                        seen.clear();
                    }
                    deleted.iter().for_each(|directory| drop(seen.remove(directory)));
                    seen.extend(directories);
                });
            }
            Watching::Refused => cache.set(root, directories, Watching::Refused),
            _ if walks => cache.set(root, directories, Watching::No),
            _ => cache.set(root, directories, Watching::after_walk(entries)),
        }
    }
    assembly.finish().map(Some)
}
