//! Creates and removes entries in a private home. The agent may have put a symbolic link anywhere in it,
//! so no link is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path};

use rustix::fs::{
    AtFlags, Gid, Mode, OFlags, Uid, chownat, fstat, mkdirat, open, openat, symlinkat,
};
use rustix::io::Errno;

const DIRECTORY: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Something to put in a home.
#[derive(Clone, Copy)]
pub(super) enum NewEntry<'a> {
    Directory,
    File(&'a [u8]),
    Link(&'a OsStr),
}

/// An open private home. What is made in it gets its owner.
pub(super) struct HomeDirectory {
    directory: OwnedFd,
    user: Uid,
    group: Gid,
}

impl HomeDirectory {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let directory = open(path, DIRECTORY, Mode::empty())?;
        let owner = fstat(&directory)?;
        Ok(Self {
            directory,
            user: Uid::from_raw(owner.st_uid),
            group: Gid::from_raw(owner.st_gid),
        })
    }

    /// Makes `path` and its parents. It does nothing if something of the agent's is in the way.
    pub(super) fn create_if_missing(&self, path: &Path, entry: NewEntry) -> io::Result<()> {
        let create = || {
            let (directory, name) = self.open_parent(path, true)?;
            let mut file = None;
            match entry {
                NewEntry::Directory => mkdirat(&directory, name, Mode::from(0o755))?,
                NewEntry::Link(target) => symlinkat(target, &directory, name)?,
                NewEntry::File(contents) => {
                    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                    file = Some((openat(&directory, name, flags, Mode::from(0o644))?, contents));
                }
            }
            self.give_to_owner(&directory, name).map(|()| file)
        };
        match create() {
            Err(Errno::EXIST | Errno::ACCESS | Errno::NOTDIR | Errno::LOOP | Errno::NOENT) => {
                Ok(())
            }
            created => {
                created?.map_or(Ok(()), |(file, contents)| File::from(file).write_all(contents))
            }
        }
    }

    /// Returns the directory that holds `path`, and its name there.
    pub(super) fn find<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr), Errno> {
        self.open_parent(path, false)
    }

    fn open_parent<'a>(
        &self,
        path: &'a Path,
        creates: bool,
    ) -> Result<(OwnedFd, &'a OsStr), Errno> {
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Errno::INVAL);
        }
        let mut names = path.iter();
        let last_name = names.next_back().ok_or(Errno::INVAL)?;
        let mut directory = openat(&self.directory, ".", DIRECTORY, Mode::empty())?;
        for name in names {
            if creates && mkdirat(&directory, name, Mode::from(0o755)).is_ok() {
                self.give_to_owner(&directory, name)?;
            }
            directory = openat(&directory, name, DIRECTORY, Mode::empty())?;
        }
        Ok((directory, last_name))
    }

    fn give_to_owner(&self, directory: &OwnedFd, name: &OsStr) -> Result<(), Errno> {
        chownat(directory, name, Some(self.user), Some(self.group), AtFlags::SYMLINK_NOFOLLOW)
    }
}

impl AsFd for HomeDirectory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.directory.as_fd()
    }
}
