//! The stat walk: finds every entry, and which files the cache cannot speak for.

use std::ffi::{CStr, CString};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;

use super::Source;
use crate::disk::{self, Inode, Loans, Places, STAGING, Stamp, has_vanished, xattrs};
use crate::format::Limit;
use crate::format::directory::{Attributes, Entry, Node};
use crate::stat_cache::SeenDirectory;
use crate::watch::Subtree;
use crate::{Result, threads};

pub struct Scan {
    pub places: Places,
    /// By place. `None` if the directory vanished.
    pub directories: Vec<Option<Scanned>>,
}

pub struct Scanned {
    pub inode: Inode,
    pub trusted: Option<Stamp>,
    pub attributes: Attributes,
    /// Sorted by name.
    pub items: Vec<Item>,
    /// Excluded, or of a kind that cannot be stored.
    pub left_out: Vec<CString>,
    pub skipped: Vec<CString>,
    /// It and every file in it were watched before they were stamped.
    pub is_covered: bool,
}

pub enum Item {
    Known(Known),
    Unread {
        name: CString,
        stamp: Stamp,
    },
    Directory {
        name: CString,
        place: usize,
    },
    /// A directory in and under which nothing happened.
    Unchanged {
        name: CString,
        subtree: Subtree,
    },
    Vanished,
}

pub struct Known {
    pub entry: Arc<Entry>,
    pub trusted: Option<Stamp>,
    /// The inode, if it has other names.
    pub shared: Option<Inode>,
}

impl Known {
    pub fn new(entry: Arc<Entry>, stamp: &Stamp, trusted: Option<Stamp>) -> Self {
        Self { entry, trusted, shared: stamp.has_other_names.then_some(stamp.inode) }
    }
}

/// Walks the root one level at a time, each level on all cores. `None` if that spends the
/// allowance.
pub fn scan(source: &Source, loans: &Loans) -> Result<Option<Scan>> {
    let (mut places, mut directories, entries) = (Places::new(), Vec::new(), AtomicUsize::new(0));
    while directories.len() < places.count() {
        let level: Vec<usize> = (directories.len()..places.count()).collect();
        let scanned = threads::map(&level, |&place| {
            let scanned = scan_directory(source, loans, &places.path(place))?;
            // Counted here, since one level can be any number of times the limit.
            let count = scanned.as_ref().map_or(0, |directory| directory.items.len());
            Limit::ENTRIES.check(entries.fetch_add(count, Relaxed) + count).map(|()| scanned)
        })?;
        if source.allowance.is_spent() {
            return Ok(None);
        }
        for mut directory in scanned {
            for item in directory.iter_mut().flat_map(|directory| &mut directory.items) {
                if let Item::Directory { name, place } = item {
                    *place = places.add(directories.len(), name);
                }
            }
            directories.push(directory);
        }
    }
    Ok(Some(Scan { places, directories }))
}

fn scan_directory(source: &Source, loans: &Loans, path: &[u8]) -> Result<Option<Scanned>> {
    source.packer.check_wanted()?;
    if source.allowance.is_spent() {
        return Ok(None);
    }
    let since = disk::now();
    let scanned = loans.open(path).and_then(|(descriptor, stamp)| {
        let seen = source.seen.get(&stamp.inode).map(Arc::as_ref);
        let visit = Visit { source, path, descriptor, seen, since };
        visit.scan(stamp)
    });
    match scanned {
        Ok(scanned) => scanned.map(Some),
        Err(error) if has_vanished(error) && !path.is_empty() => Ok(None),
        Err(error) => Err(source.top.error("read", path, error)),
    }
}

/// One open directory.
struct Visit<'a> {
    source: &'a Source<'a>,
    path: &'a [u8],
    descriptor: OwnedFd,
    seen: Option<&'a SeenDirectory>,
    since: Duration,
}

impl Visit<'_> {
    /// The outer error is of the directory, and the inner one of an entry.
    fn scan(&self, stamp: Stamp) -> rustix::io::Result<Result<Scanned>> {
        let is_covered = self.source.watch.is_some_and(|watch| {
            watch.events.watch_directory(&self.descriptor, stamp.inode)
                && rustix::fs::fstat(&self.descriptor)
                    .map(Stamp::from)
                    .is_ok_and(|now| now == stamp)
        });
        let listed;
        let (xattrs, names): (_, Vec<&CStr>) = match self
            .seen
            .filter(|seen| seen.stamp == Some(stamp))
        {
            Some(seen) => {
                let stored = seen.directory.entries.iter().map(|entry| &entry.name);
                let mut names: Vec<_> =
                    stored.chain(&seen.left_out).map(CString::as_c_str).collect();
                names.sort();
                (seen.directory.attributes.xattrs.clone(), names)
            }
            None => {
                listed = disk::names(&self.descriptor)?;
                (xattrs::read(&self.descriptor)?, listed.iter().map(CString::as_c_str).collect())
            }
        };
        let mut scanned = Scanned {
            inode: stamp.inode,
            trusted: stamp.settled(self.since),
            attributes: stamp.attributes(xattrs),
            items: Vec::with_capacity(names.len()),
            left_out: Vec::new(),
            skipped: Vec::new(),
            is_covered,
        };
        for name in names {
            match self.scan_entry(name, &mut scanned) {
                Ok(()) => {}
                // `readlink` calls a link that has become something else an invalid argument.
                Err(error) if has_vanished(error) || error == Errno::INVAL => {
                    scanned.items.push(Item::Vanished)
                }
                Err(error) => {
                    let path = disk::join(self.path, name.to_bytes());
                    return Ok(Err(self.source.top.error("read", &path, error)));
                }
            }
        }
        Ok(Ok(scanned))
    }

    fn scan_entry(&self, name: &CStr, scanned: &mut Scanned) -> rustix::io::Result<()> {
        let stamp = self.stamp(name)?;
        if (self.path.is_empty() && name == STAGING)
            || self.source.root.excludes(self.path, name.to_bytes(), stamp.kind().is_dir())
        {
            scanned.left_out.push(name.into());
            return Ok(());
        }
        let fresh = |node| {
            let entry = Arc::new(Entry { name: name.into(), node });
            Item::Known(Known::new(entry, &stamp, stamp.settled(self.since)))
        };
        let (directory, unchanged) = (scanned.inode, self.unchanged(name, &stamp));
        if let Some(watch) = self.source.watch
            && matches!(stamp.kind(), FileType::RegularFile | FileType::Symlink)
            && !(unchanged.is_some() && watch.covers(directory))
        {
            scanned.is_covered &=
                watch.events.watch_file(&self.descriptor, directory, name, stamp.inode)
                    && self.stamp(name).is_ok_and(|now| now == stamp);
        }
        let item = match (stamp.kind(), unchanged) {
            (_, Some(entry)) => Item::Known(Known::new(entry.clone(), &stamp, Some(stamp))),
            (FileType::Directory, _) => {
                match self.source.watch.and_then(|watch| watch.unchanged(directory, stamp.inode)) {
                    Some(subtree) => {
                        Item::Unchanged { name: name.into(), subtree: subtree.clone() }
                    }
                    None => Item::Directory { name: name.into(), place: 0 },
                }
            }
            (FileType::RegularFile, _) => {
                self.source.allowance.spend(stamp.size);
                Item::Unread { name: name.into(), stamp }
            }
            (FileType::Fifo, _) => fresh(Node::Fifo { attributes: stamp.attributes(Vec::new()) }),
            (FileType::Symlink, _) => {
                let target = rustix::fs::readlinkat(&self.descriptor, name, Vec::new())?;
                fresh(Node::Symlink { modified: stamp.modified, target })
            }
            _ => {
                scanned.left_out.push(name.into());
                scanned.skipped.push(name.into());
                return Ok(());
            }
        };
        scanned.items.push(item);
        Ok(())
    }

    fn stamp(&self, name: &CStr) -> rustix::io::Result<Stamp> {
        rustix::fs::statat(&self.descriptor, name, AtFlags::SYMLINK_NOFOLLOW).map(Stamp::from)
    }

    /// The cached entry, if it is still true and its chunks need not be written.
    fn unchanged(&self, name: &CStr, stamp: &Stamp) -> Option<&Arc<Entry>> {
        let seen = self.seen?;
        let position = seen.directory.position(name)?;
        let entry = &seen.directory.entries[position];
        let holds = seen.stamps[position].as_ref() == Some(stamp)
            && !self.source.mapped.contains(&stamp.inode)
            && entry.node.extents().iter().all(|extent| self.source.packer.holds(&extent.chunk));
        holds.then_some(entry)
    }
}
