//! Fills the stat cache from a checkpoint, so that the next capture need not read its files.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::AtFlags;

use super::plan::{self, Plan, Planned};
use crate::chunks::Reader;
use crate::disk::{self, SETTLING_TIME, Stamp, Top};
use crate::format::directory::{Entry, Node};
use crate::stat_cache::{SeenDirectory, SeenRoot};
use crate::watch::Watching;
use crate::{Result, Root, StatCache, Tree, threads};

/// The kernel follows no more links than this in one path.
const MAX_LINKS: usize = 40;

/// A directory on disk, and the stamps of the files in it that look as the plan has them.
struct Found {
    stamp: Stamp,
    files: Vec<Option<Stamp>>,
}

/// Trusts what has just been restored.
pub fn after_restore<'a>(
    cache: &StatCache,
    roots: impl Iterator<Item = (&'a Root, &'a Top, Plan)>,
) -> Result<()> {
    // The caller starts nothing until the restore returns, and it does not return before this.
    let since = disk::now() + SETTLING_TIME;
    for (root, top, plan) in roots {
        let found = survey(top, &plan, since)?;
        cache.set(root, remember(plan, found), Watching::No);
    }
    std::thread::sleep(since.saturating_sub(disk::now()).min(SETTLING_TIME));
    Ok(())
}

/// Trusts what has neither changed nor moved since the moment `since`, when `tree` was captured.
pub fn prime(
    mut reader: Reader,
    tree: &Tree,
    roots: &[Root],
    cache: &StatCache,
    since: Duration,
) -> Result<()> {
    for (root, plan) in roots.iter().zip(plan::read(&mut reader, tree, roots)?) {
        let Ok(top) = Top::open(&root.path) else { continue };
        let mut found = survey(&top, &plan, since)?;
        if leads_where_it_did(&root.path, since) != Some(true) {
            continue;
        }
        for place in 1..found.len() {
            let parent = found[plan.places.parent(place)].as_ref().map(|parent| parent.stamp);
            found[place].take_if(|it| !parent.is_some_and(|up| has_stayed(it.stamp, up, since)));
        }
        cache.set(root, remember(plan, found), Watching::No);
    }
    Ok(())
}

/// A rename stamps both what is moved and its new parent, but nothing further down.
fn has_stayed(entry: Stamp, parent: Stamp, since: Duration) -> bool {
    entry.settled(since).or(parent.settled(since)).is_some()
}

/// Whether every directory and link on the way to `path` has stayed. `None` if that is unknown.
fn leads_where_it_did(path: &Path, since: Duration) -> Option<bool> {
    let mut paths = vec![std::path::absolute(path).ok()?];
    for _ in 0..=MAX_LINKS {
        let Some(path) = paths.pop() else { return Some(true) };
        for (step, parent) in path.ancestors().zip(path.ancestors().skip(1)) {
            let stamp = Stamp::from(rustix::fs::lstat(step).ok()?);
            if !has_stayed(stamp, rustix::fs::stat(parent).ok()?.into(), since) {
                return Some(false);
            }
            if stamp.kind().is_symlink() {
                paths.push(parent.join(fs::read_link(step).ok()?).components().collect());
            }
        }
    }
    None
}

/// By place. `None` for what cannot be reached, which a capture then reads.
fn survey(top: &Top, plan: &Plan, since: Duration) -> Result<Vec<Option<Found>>> {
    let look = |place: usize| {
        let directory = top.reach(&plan.places.path(place)).ok()?;
        let entries = plan.directories[place].directory.entries.iter();
        let files = entries.map(|entry| file_stamp(&directory, entry)?.settled(since)).collect();
        Some(Found { files, stamp: rustix::fs::fstat(&directory).ok()?.into() })
    };
    let places: Vec<usize> = (0..plan.places.count()).collect();
    threads::map(&places, |&place| Ok(look(place)))
}

fn file_stamp(directory: &OwnedFd, entry: &Entry) -> Option<Stamp> {
    let Node::File { attributes, size, .. } = &entry.node else { return None };
    let stamp =
        Stamp::from(rustix::fs::statat(directory, &entry.name, AtFlags::SYMLINK_NOFOLLOW).ok()?);
    let found = (stamp.size, stamp.modified, stamp.permissions());
    (stamp.kind().is_file() && found == (*size, attributes.modified, attributes.mode))
        .then_some(stamp)
}

/// No directory's own stamp is kept, since a checkpoint does not say which names it left out.
fn remember(plan: Plan, found: Vec<Option<Found>>) -> SeenRoot {
    let seen = plan.directories.into_iter().zip(found).filter_map(|(planned, found)| {
        let (Planned { directory, listing, .. }, Found { stamp, files }) = (planned, found?);
        let seen =
            SeenDirectory { stamp: None, directory, stamps: files, left_out: Vec::new(), listing };
        Some((stamp.inode, seen.into()))
    });
    seen.collect()
}
