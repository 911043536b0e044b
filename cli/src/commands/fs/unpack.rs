//! Writes what is downloaded. The agent chose its names and links, so nothing may leave the target.

use std::{
    convert::identity,
    fs::Permissions,
    io::{self, BufWriter, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path},
    process,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use agentd_checkpoint::for_each_member;
use cap_std::{
    ambient_authority,
    fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt},
};
use tar::EntryType;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Written {
    pub files: u64,
    pub bytes: u64,
}

/// Creates or replaces one file, once it is whole.
pub fn file(path: &Path, mode: u32, contents: impl Read) -> io::Result<Written> {
    // A rename would replace a link, a device or a pipe, and not write to it.
    let found = path.metadata().ok();
    if found.as_ref().is_some_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file (- writes to stdout)"));
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = Dir::open_ambient_dir(parent, ambient_authority())?;
    let mode = found.map_or(mode, |found| found.permissions().mode());
    let bytes = replace(&parent, name.as_ref(), |new| fill(&parent, new, mode, None, contents))?;
    Ok(Written { files: 1, bytes })
}

/// Unpacks a tar over what `target` holds.
pub fn tree(target: &Path, tar: impl Read) -> io::Result<Written> {
    std::fs::create_dir_all(target)?;
    let top = Dir::open_ambient_dir(target, ambient_authority())?;
    let mut written = Written::default();
    for_each_member(tar, identity, |member| {
        let name = member.path()?.into_owned();
        place(&top, &name, member, &mut written)
            .map_err(|error| io::Error::other(format!("{}: {error}", name.display())))
    })?;
    Ok(written)
}

fn place(
    top: &Dir,
    name: &Path,
    member: &mut tar::Entry<impl Read>,
    written: &mut Written,
) -> io::Result<()> {
    if name.components().any(|it| !matches!(it, Component::Normal(_))) {
        return Err(io::Error::other("the name leads outside the directory"));
    }
    let (mode, size) = (member.header().mode()? & 0o777, member.size());
    let modified = UNIX_EPOCH.checked_add(Duration::from_secs(member.header().mtime()?));
    match member.header().entry_type() {
        // What it holds has yet to be written.
        EntryType::Directory => {
            return top.create_dir_with(name, DirBuilder::new().recursive(true).mode(mode | 0o700));
        }
        EntryType::Symlink => {
            let link = member.link_name()?.unwrap_or_default();
            replace(top, name, |new| top.symlink_contents(link, new))?;
        }
        EntryType::Regular => {
            replace(top, name, |new| match fill(top, new, mode, modified, member)? {
                count if count == size => Ok(()),
                _ => Err(io::ErrorKind::UnexpectedEof.into()),
            })?;
            written.bytes += size;
        }
        _ => return Err(io::Error::other("it is no directory, file or link")),
    }
    written.files += 1;
    Ok(())
}

/// Has `create` make an entry beside `name`, and then gives it that name.
fn replace<T>(
    top: &Dir,
    name: &Path,
    create: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let new = name.with_file_name(format!(".agentd-get-{}", process::id()));
    let outcome = create(&new).and_then(|made| top.rename(&new, top, name).map(|()| made));
    outcome.inspect_err(|_| drop(top.remove_file(&new)))
}

fn fill(
    top: &Dir,
    name: &Path,
    mode: u32,
    modified: Option<SystemTime>,
    mut contents: impl Read,
) -> io::Result<u64> {
    let file = top.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
    let file = file.into_std();
    let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, &file);
    let count = io::copy(&mut contents, &mut buffered)?;
    buffered.flush()?;
    modified.map(|time| file.set_modified(time)).transpose()?;
    // Neither set-id nor writable by others, whatever the agent chose.
    file.set_permissions(Permissions::from_mode(mode & 0o775))?;
    Ok(count)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A link `out` that holds `link`, then a file with any name.
    fn archive(link: &Path, name: &str) -> Vec<u8> {
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_mode(0o644);
        header.set_size(0);
        let mut file = header.clone();
        header.set_entry_type(EntryType::Symlink);
        tar.append_link(&mut header, "out", link).unwrap();
        file.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        file.set_cksum();
        tar.append(&file, io::empty()).unwrap();
        tar.into_inner().unwrap()
    }

    #[test]
    fn no_name_or_link_in_an_archive_leads_out_of_the_target() {
        let root = tempfile::tempdir().unwrap();
        let (target, canary) = (root.path().join("target"), root.path().join("canary"));
        fs::write(&canary, "untouched").unwrap();
        for link in [root.path(), "..".as_ref()] {
            for name in ["../canary", canary.to_str().unwrap(), "out/canary"] {
                assert!(tree(&target, &archive(link, name)[..]).is_err(), "{name}");
            }
        }
        assert_eq!(tree(&target, &archive(&canary, "out")[..]).unwrap().files, 2);
        assert_eq!(fs::read_to_string(canary).unwrap(), "untouched");
    }
}
