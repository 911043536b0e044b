//! The last steps of a restore: the modes and times of directories, and priming the stat cache.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{AtFlags, Mode, Timespec, Timestamps, UTIME_OMIT};

use super::plan::{Plan, Planned};
use crate::disk::{self, Inode, SETTLING_TIME, Stamp, Top, xattrs};
use crate::format::directory::{Attributes, Entry, Node, Time};
use crate::stat_cache::SeenDirectory;
use crate::{Result, Root, StatCache, threads};

pub fn times(modified: Time) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: modified.seconds,
            tv_nsec: modified.nanoseconds.into(),
        },
    }
}

pub fn set_attributes(file: impl AsFd, attributes: &Attributes) -> rustix::io::Result<()> {
    xattrs::write(&file, &attributes.xattrs)?;
    rustix::fs::fchmod(&file, Mode::from_raw_mode(attributes.mode))?;
    rustix::fs::futimens(&file, &times(attributes.modified))
}

/// Runs after the swap, which changes times and cannot move a read-only directory. Children go
/// first, since a parent's mode may shut them off.
pub fn set_directory_attributes(top: &Top, plan: &Plan) -> Result<()> {
    for (place, planned) in plan.directories.iter().enumerate().rev() {
        let path = plan.places.path(place);
        match set_directory(top, &path, &planned.directory.attributes) {
            // A volume's top often belongs to another user, who alone may set its mode and time.
            Err(rustix::io::Errno::PERM) if place == 0 => {}
            other => other.map_err(|error| top.error("set the mode and time of", &path, error))?,
        }
    }
    Ok(())
}

fn set_directory(top: &Top, path: &[u8], attributes: &Attributes) -> rustix::io::Result<()> {
    let directory = top.read(path)?;
    // A directory that stayed in place has attributes of its own.
    xattrs::clear(&directory)?;
    set_attributes(&directory, attributes)
}

/// Records the stamps of what was restored, so that the next capture reads no file.
pub fn prime<'a>(
    cache: &StatCache,
    roots: impl Iterator<Item = (&'a Root, &'a Top, Plan)>,
) -> Result<()> {
    // The caller starts nothing until the restore returns, and it does not return before this.
    let settled = disk::now() + SETTLING_TIME;
    for (root, top, plan) in roots {
        let places: Vec<usize> = (0..plan.places.count()).collect();
        let stamps = threads::map(&places, |&place| {
            Ok(stamps(top, &plan.places.path(place), &plan.directories[place], settled))
        })?;
        let seen = plan.directories.into_iter().zip(stamps).filter_map(|(planned, stamps)| {
            let (Planned { directory, listing, .. }, (inode, stamps)) = (planned, stamps?);
            Some((
                inode,
                SeenDirectory { stamp: None, directory, stamps, left_out: Vec::new(), listing }
                    .into(),
            ))
        });
        cache.set(root, seen.collect());
    }
    std::thread::sleep(settled.saturating_sub(disk::now()).min(SETTLING_TIME));
    Ok(())
}

/// `None` for what cannot be reached or is not as it was written, which a capture then reads.
fn stamps(
    top: &Top,
    path: &[u8],
    planned: &Planned,
    settled: std::time::Duration,
) -> Option<(Inode, Vec<Option<Stamp>>)> {
    let directory = top.reach(path).ok()?;
    let inode = Stamp::from(rustix::fs::fstat(&directory).ok()?).inode;
    let stamps = planned
        .directory
        .entries
        .iter()
        .map(|entry| file_stamp(&directory, entry)?.settled(settled));
    Some((inode, stamps.collect()))
}

fn file_stamp(directory: &OwnedFd, entry: &Entry) -> Option<Stamp> {
    let Node::File { attributes, size, .. } = &entry.node else { return None };
    let stamp =
        Stamp::from(rustix::fs::statat(directory, &entry.name, AtFlags::SYMLINK_NOFOLLOW).ok()?);
    let found = (stamp.size, stamp.modified, stamp.permissions());
    (stamp.kind().is_file() && found == (*size, attributes.modified, attributes.mode))
        .then_some(stamp)
}
