//! The mount points and the links that a private home needs when it is in place of the user's.
//!
//! They are on the host's disk, so checkpoints save them, and the next start may be on a machine with
//! other tools. A file in the home therefore lists them, and a start that needs others removes them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, readlinkat, statat, unlinkat};
use rustix::io::Errno;

use super::file_prefix::read_prefix;
use super::home_directory::{HomeDirectory, NewEntry};
use crate::confine::mounts::{Mount, MountKind};

/// Has two fields for each entry, each of which ends with a NUL byte: its path in the home, and its
/// target if it is a link.
const LIST_FILE: &str = ".agentd-mounts";
const MAX_LIST_BYTES: u64 = 4 << 20;

/// The mounts whose mount points are in `home` itself, each with its path there.
pub(super) fn mounts_in_home<'a>(mounts: &'a [Mount], home: &Mount) -> Vec<(&'a Path, &'a Mount)> {
    let mut found: Vec<(&Path, &Mount)> = Vec::new();
    for mount in mounts {
        let Ok(relative) = mount.path().strip_prefix(home.path()) else { continue };
        let is_nested = found.last().is_some_and(|(outer, _)| relative.starts_with(outer));
        if mount.path() != home.path() && !is_nested {
            found.push((relative, mount));
        }
    }
    found
}

/// Whether `mount` can go at `relative` in the private `home`, and would hide nothing there.
pub(super) fn is_free(home: &Path, relative: &Path, mount: &Mount) -> bool {
    let Ok(directory) = HomeDirectory::open(home) else { return true };
    // A parent that is missing can be made, but a file or a link in its place is the session's.
    if let Err(errno) = directory.find(relative) {
        return errno == Errno::NOENT;
    }
    let path = home.join(relative);
    let Ok(metadata) = path.symlink_metadata() else { return true };
    // A link to the mount's own path is left from a start without these mounts, and `create` removes it.
    match (needed_entry(mount), path.read_link()) {
        (NewEntry::Link(target), Ok(found)) => found == target || found == mount.path(),
        (_, Ok(found)) => found == mount.path(),
        (NewEntry::Directory, _) => {
            metadata.is_dir() && path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
        }
        (NewEntry::File(_), _) => metadata.is_file() && metadata.len() == 0,
        (NewEntry::Link(_), _) => false,
    }
}

/// Whether the private `home` has a regular file at `relative`, with no link on the way.
pub(super) fn has_file(home: &Path, relative: &Path) -> bool {
    HomeDirectory::open(home).is_ok_and(|directory| directory.find(relative).is_ok())
        && home.join(relative).symlink_metadata().is_ok_and(|metadata| metadata.is_file())
}

/// Whether `home` has entries from an earlier start that had other mounts than these.
pub(super) fn are_outdated(home: &Path, mounts: &[Mount]) -> bool {
    read_list(home).is_some_and(|list| list != to_list(&needed_for(mounts)))
}

/// Makes the entries that `mounts` need in the private `home`.
pub(super) fn create(home: &Path, mounts: &[Mount]) -> io::Result<()> {
    let needed = needed_for(mounts);
    if needed.is_empty() {
        return Ok(());
    }
    let directory = HomeDirectory::open(home)?;
    // The list comes first, so that a crash leaves nothing that is not listed.
    directory.create_if_missing(LIST_FILE.as_ref(), NewEntry::File(&to_list(&needed)))?;
    for (relative, mount) in needed {
        // A start without these mounts links to the user's caches. Such a link would now lead to itself.
        remove_if_unchanged(&directory, relative, mount.path().as_os_str().as_bytes()).ok();
        directory.create_if_missing(relative, needed_entry(mount))?;
    }
    Ok(())
}

/// Removes the entries that [`create`] has made, unless the session has changed them since.
pub(super) fn remove(home: &Path) -> io::Result<()> {
    let Some(list) = read_list(home) else { return Ok(()) };
    let directory = HomeDirectory::open(home)?;
    let mut fields = list.split(|&byte| byte == 0);
    while let Some((path, target)) = fields.next().zip(fields.next()) {
        // What cannot be removed counts as the session's own from now on.
        remove_if_unchanged(&directory, OsStr::from_bytes(path).as_ref(), target).ok();
    }
    Ok(unlinkat(&directory, LIST_FILE, AtFlags::empty())?)
}

fn needed_for(mounts: &[Mount]) -> Vec<(&Path, &Mount)> {
    let home = mounts.iter().find(|mount| mount.kind == MountKind::PrivateHome);
    home.map(|home| mounts_in_home(mounts, home)).unwrap_or_default()
}

fn read_list(home: &Path) -> Option<Vec<u8>> {
    read_prefix(&home.join(LIST_FILE), MAX_LIST_BYTES)
}

fn to_list(needed: &[(&Path, &Mount)]) -> Vec<u8> {
    let mut list = Vec::new();
    for (relative, mount) in needed {
        let target =
            if let MountKind::Symlink(target) = &mount.kind { target.as_bytes() } else { b"" };
        list.extend([relative.as_os_str().as_bytes(), b"\0", target, b"\0"].concat());
    }
    list
}

/// Removes a link to `target`. With an empty `target`, it removes an empty file or directory.
fn remove_if_unchanged(home: &HomeDirectory, path: &Path, target: &[u8]) -> Result<(), Errno> {
    let (directory, name) = home.find(path)?;
    let stat = statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let flags = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Symlink if readlinkat(&directory, name, Vec::new())?.as_bytes() == target => {
            AtFlags::empty()
        }
        FileType::RegularFile if target.is_empty() && stat.st_size == 0 => AtFlags::empty(),
        FileType::Directory if target.is_empty() => AtFlags::REMOVEDIR,
        _ => return Ok(()),
    };
    unlinkat(&directory, name, flags)
}

fn needed_entry(mount: &Mount) -> NewEntry<'_> {
    match &mount.kind {
        MountKind::Symlink(target) => NewEntry::Link(target),
        _ if mount.host_path().is_dir() => NewEntry::Directory,
        _ => NewEntry::File(b""),
    }
}
