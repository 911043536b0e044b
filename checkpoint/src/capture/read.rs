//! Opens and reads the files that changed, many side by side.
//!
//! A file's stamp is taken before its bytes, so one that changes meanwhile is read again by the
//! next capture.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::Source;
use super::allowance::COST_OF_A_FILE;
use super::chunker::{Chunker, SEGMENT};
use super::scan::{Item, Known, Scan};
use crate::Result;
use crate::disk::{self, Stamp, descriptor_path, has_vanished, set_mode, xattrs};
use crate::format::directory::{Entry, Node};
use crate::format::pack::FRAME_SIZE;
use crate::threads::{self, lock};

const READING: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Held while a file has a borrowed mode, so that none of its other names records that mode.
static LOAN: Mutex<()> = Mutex::new(());

struct Job {
    place: usize,
    position: usize,
    name: CString,
    scanned: Stamp,
}

/// Replaces every [`Item::Unread`] in the scan.
pub fn read_changed(source: &Source, scan: &mut Scan) -> Result<()> {
    let jobs = jobs(scan);
    if jobs.is_empty() {
        return Ok(());
    }
    jobs.iter().for_each(|job| source.progress.expect(job.scanned.size));
    let mut cost = 0;
    // Neighbours go to one worker and so into one frame, where they compress well.
    let batches = jobs.split_inclusive(|job| {
        cost += job.scanned.size.min(SEGMENT) + COST_OF_A_FILE;
        let is_full = cost >= FRAME_SIZE as u64;
        cost *= u64::from(!is_full);
        is_full
    });
    let batches: Vec<_> = batches.collect();
    let read = |batch: &[Job], chunker: &mut Chunker| -> Result<Vec<Item>> {
        let directories = batch.chunk_by(|a, b| a.place == b.place);
        let mut items = Vec::with_capacity(batch.len());
        for jobs in directories {
            read_directory(source, &scan.places.path(jobs[0].place), jobs, chunker, &mut items)?;
        }
        Ok(items)
    };
    let start = || Chunker::new(source.packer, source.progress);
    let items =
        threads::map_with(&batches, start, |chunker, batch| read(batch, chunker), Chunker::finish)?;
    for (job, item) in jobs.iter().zip(items.into_iter().flatten()) {
        if let Some(directory) = &mut scan.directories[job.place] {
            directory.items[job.position] = item;
        }
    }
    Ok(())
}

/// The unread files, depth first.
fn jobs(scan: &Scan) -> Vec<Job> {
    let (mut jobs, mut pending) = (Vec::new(), vec![0]);
    while let Some(place) = pending.pop() {
        let items = scan.directories[place].iter().flat_map(|directory| &directory.items);
        for (position, item) in items.enumerate() {
            match item {
                Item::Unread { name, stamp } => {
                    jobs.push(Job { place, position, name: name.clone(), scanned: *stamp })
                }
                Item::Directory { place, .. } => pending.push(*place),
                Item::Known(_) | Item::Unchanged { .. } | Item::Vanished => {}
            }
        }
    }
    jobs
}

fn read_directory(
    source: &Source,
    path: &[u8],
    jobs: &[Job],
    chunker: &mut Chunker,
    items: &mut Vec<Item>,
) -> Result<()> {
    let directory = source.top.reach(path);
    for Job { name, scanned, .. } in jobs {
        let fail =
            |cause: io::Error| source.top.error("read", &disk::join(path, name.as_bytes()), cause);
        let since = disk::now();
        let opened =
            directory.as_ref().map_err(|error| *error).and_then(|parent| open(parent, name));
        items.push(match opened {
            Ok(Opened { file, stamp, xattrs }) => {
                let extents = chunker.file(&file, stamp.size, &fail)?;
                let node =
                    Node::File { attributes: stamp.attributes(xattrs), size: stamp.size, extents };
                let entry = Arc::new(Entry { name: name.clone(), node });
                // The watch is on what the scan found, which may since have been replaced.
                let is_as_watched = source.watch.is_none() || stamp == *scanned;
                let trusted = source.trusted(stamp, since).filter(|_| is_as_watched);
                Item::Known(Known::new(entry, &stamp, trusted))
            }
            Err(error) if has_vanished(error) => Item::Vanished,
            Err(error) => return Err(fail(error.into())),
        });
    }
    Ok(())
}

struct Opened {
    file: File,
    stamp: Stamp,
    xattrs: Vec<(CString, Vec<u8>)>,
}

fn open(parent: &OwnedFd, name: &CStr) -> rustix::io::Result<Opened> {
    let opened = rustix::fs::openat(parent, name, READING | OFlags::NOFOLLOW, Mode::empty());
    match opened.and_then(|file| Ok((regular(&file)?, file))) {
        Ok((stamp, file)) if !stamp.has_other_names => {
            Ok(Opened { xattrs: xattrs::read(&file)?, file: file.into(), stamp })
        }
        Ok(_) | Err(Errno::ACCESS) => open_with_loan(parent, name),
        Err(error) => Err(error),
    }
}

/// Opens a file that its owner may have made unreadable, lending the permission for a moment.
fn open_with_loan(parent: &OwnedFd, name: &CStr) -> rustix::io::Result<Opened> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let handle = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    let _loan = lock(&LOAN);
    let stamp = regular(&handle)?;
    let reopen = || {
        let file = rustix::fs::open(descriptor_path(&handle), READING, Mode::empty())?;
        Ok(Opened { xattrs: xattrs::read(&file)?, file: file.into(), stamp })
    };
    match reopen() {
        Err(Errno::ACCESS) => {
            set_mode(&handle, stamp.permissions() | 0o400).or(Err(Errno::ACCESS))?;
            let opened = reopen();
            set_mode(&handle, stamp.permissions()).and(opened)
        }
        other => other,
    }
}

/// The stamp of a regular file. If something else has taken its name, the file has vanished.
fn regular(file: &OwnedFd) -> rustix::io::Result<Stamp> {
    Some(Stamp::from(rustix::fs::fstat(file)?))
        .filter(|stamp| stamp.kind().is_file())
        .ok_or(Errno::NOENT)
}
