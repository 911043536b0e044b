//! Builds the staged trees. Contents are written in the order of the packs, not of the files,
//! so that each frame is fetched and decompressed once.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use super::finish::{set_attributes, times};
use super::links::{Links, Spot};
use super::{IsWanted, Site};
use crate::chunks::{Reader, Wanted};
use crate::disk::xattrs;
use crate::format::directory::{Entry, Node};
use crate::{Error, Result, threads};

/// A file with contents. Whoever writes its last piece gives it its attributes.
struct Unwritten {
    spot: Spot,
    pieces: AtomicUsize,
}

/// A run of bytes in a frame, and where it goes.
struct Piece {
    file: usize,
    file_offset: u64,
    frame_offset: u32,
    length: u32,
}

pub(super) fn fill(
    reader: &Reader,
    sites: &[Site],
    links: &Links,
    is_wanted: IsWanted,
) -> Result<()> {
    let mut files = Vec::new();
    for site in 0..sites.len() {
        files.extend(create_skeleton(sites, site, links)?);
    }
    reader.stream(&sort_pieces(reader, sites, &files)?, |pieces, frame| {
        if !is_wanted() {
            return Err(Error::Aborted);
        }
        let place = |piece: &Piece| (files[piece.file].spot.site, files[piece.file].spot.place);
        for pieces in pieces.chunk_by(|a, b| place(a) == place(b)) {
            let (site, place) = place(&pieces[0]);
            let Site { staged, plan, .. } = sites[site];
            let path = plan.places.path(place);
            let parent = staged.reach(&path).map_err(|error| staged.error("open", &path, error))?;
            for pieces in pieces.chunk_by(|a, b| a.file == b.file) {
                let file = &files[pieces[0].file];
                let entry = file.spot.entry(sites);
                write(&parent, entry, &file.pieces, pieces, &frame).map_err(|error| {
                    staged.error("write", &plan.places.entry_path(place, &entry.name), error)
                })?;
            }
        }
        Ok(())
    })
}

/// Creates all that has no contents, level by level, and returns the files that have some.
fn create_skeleton(sites: &[Site], site: usize, links: &Links) -> Result<Vec<Unwritten>> {
    let Site { staged, plan, .. } = sites[site];
    let create_entries = |&place: &usize| {
        let path = plan.places.path(place);
        let directory = &plan.directories[place].directory;
        // Writing the attributes here shows, before anything is replaced, that they can be stored.
        let parent = staged
            .read(&path)
            .and_then(|parent| {
                xattrs::write(&parent, &directory.attributes.xattrs).map(|()| parent)
            })
            .map_err(|error| staged.error("write", &path, error))?;
        let mut files = Vec::new();
        for (position, entry) in directory.entries.iter().enumerate() {
            let spot = Spot { site, place, position };
            match entry.node.extents().len() {
                _ if links.contains(&spot) => {}
                0 => create(&parent, entry).map_err(|error| {
                    staged.error("create", &plan.places.entry_path(place, &entry.name), error)
                })?,
                pieces => files.push(Unwritten { spot, pieces: pieces.into() }),
            }
        }
        Ok(files)
    };
    let (mut files, mut level) = (Vec::new(), vec![0]);
    while let Some(&last) = level.last() {
        files.extend(threads::map(&level, create_entries)?.into_iter().flatten());
        let below = last + 1..plan.places.count();
        level = below.take_while(|place| plan.places.parent(*place) <= last).collect();
    }
    Ok(files)
}

fn create(parent: &OwnedFd, entry: &Entry) -> io::Result<()> {
    let name = &entry.name;
    let modified = match &entry.node {
        Node::File { .. } => return complete(&open(parent, entry)?, &entry.node),
        Node::Directory { .. } => return Ok(rustix::fs::mkdirat(parent, name, Mode::RWXU)?),
        Node::Symlink { modified, target } => {
            rustix::fs::symlinkat(target, parent, name)?;
            *modified
        }
        Node::Fifo { attributes } => {
            rustix::fs::mknodat(parent, name, FileType::Fifo, Mode::RUSR, 0)?;
            let handle = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            crate::disk::set_mode(
                rustix::fs::openat(parent, name, handle, Mode::empty())?,
                attributes.mode,
            )?;
            attributes.modified
        }
    };
    Ok(rustix::fs::utimensat(parent, name, &times(modified), AtFlags::SYMLINK_NOFOLLOW)?)
}

fn sort_pieces(
    reader: &Reader,
    sites: &[Site],
    files: &[Unwritten],
) -> Result<Vec<Wanted<Vec<Piece>>>> {
    let chunks = files.iter().enumerate().flat_map(|(file, unwritten)| {
        let extents = unwritten.spot.entry(sites).node.extents().iter();
        extents.map(move |extent| ((file, extent.offset), extent.chunk))
    });
    reader.gather(chunks, |(file, file_offset), in_frame| Piece {
        file,
        file_offset,
        frame_offset: in_frame.start as u32,
        length: in_frame.len() as u32,
    })
}

fn write(
    parent: &OwnedFd,
    entry: &Entry,
    left: &AtomicUsize,
    pieces: &[Piece],
    frame: &[u8],
) -> io::Result<()> {
    let file = open(parent, entry)?;
    for piece in pieces {
        let bytes = &frame[piece.frame_offset as usize..][..piece.length as usize];
        file.write_all_at(bytes, piece.file_offset)?;
    }
    let is_last = left.fetch_sub(pieces.len(), AcqRel) == pieces.len();
    if is_last { complete(&file, &entry.node) } else { Ok(()) }
}

fn open(parent: &OwnedFd, entry: &Entry) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, &entry.name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

fn complete(file: &File, node: &Node) -> io::Result<()> {
    let Node::File { attributes, size, extents } = node else { return Ok(()) };
    if extents.last().map_or(0, |last| last.offset + u64::from(last.chunk.length)) < *size {
        file.set_len(*size)?;
    }
    Ok(set_attributes(file, attributes)?)
}
