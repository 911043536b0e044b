//! A folder of a live workspace.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::Path,
    sync::Arc,
};

use agentd_types::ApiError;
use rustix::{
    fs::{CWD, Dir, Mode, OFlags, Stat, fstat, openat, readlinkat},
    io::Errno,
};

use super::folder::{Folder, Handle, ITSELF, Info, Kind, not_regular};

/// The most names in one directory, which are sorted in memory.
const MAX_NAMES: usize = 1_000_000;

struct Disk(OwnedFd);

/// Opens a workspace. Its path had no links when it was recorded, so one that has come since, where
/// the policy lets the agent write above the workspace, is refused.
pub fn open_workspace(path: &Path) -> io::Result<Handle> {
    let top: Handle = Arc::new(Disk(open(CWD, "/".as_ref(), OFlags::PATH)?));
    path.iter().skip(1).try_fold(top, |folder, name| folder.enter(name))
}

/// A path to the very file that `fd` has open, for the calls that take no descriptor.
pub fn path_of(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}

impl Folder for Disk {
    fn stat(&self, name: &OsStr) -> io::Result<Info> {
        let fd = open(&self.0, name, OFlags::PATH)?;
        let mut info = describe(&fstat(&fd)?);
        if info.kind == Kind::Symlink {
            let target = readlinkat(&fd, "", Vec::new())?;
            info.link_target = Some(OsString::from_vec(target.into_bytes()).into());
        }
        Ok(info)
    }

    fn enter(&self, name: &OsStr) -> io::Result<Handle> {
        Ok(Arc::new(Self(open(&self.0, name, OFlags::PATH | OFlags::DIRECTORY)?)))
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::new(open(&self.0, ITSELF.as_ref(), OFlags::DIRECTORY)?)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
            ApiError::check_limit("the number of names in a directory", names.len(), MAX_NAMES)
                .map_err(io::Error::other)?;
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    fn open(&self, name: &OsStr, offset: u64) -> io::Result<(Box<dyn Read>, Info)> {
        // Merely opening a FIFO or a device has effects. The flags are for one that comes between.
        self.stat(name)?.check_regular()?;
        let mut file = match open(&self.0, name, OFlags::NONBLOCK | OFlags::NOCTTY) {
            Err(Errno::LOOP | Errno::NXIO) => return Err(not_regular()),
            opened => File::from(opened?),
        };
        let info = describe(&fstat(&file)?);
        info.check_regular()?;
        file.seek(SeekFrom::Start(offset.min(info.size)))?;
        Ok((Box::new(file), info))
    }

    fn fd(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.0.as_fd())
    }
}

fn open(folder: impl AsFd, name: &OsStr, flags: OFlags) -> Result<OwnedFd, Errno> {
    openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

pub fn describe(stat: &Stat) -> Info {
    let modified = (stat.st_mtime, stat.st_mtime_nsec as u32);
    let info = Info::new(stat.st_mode, stat.st_size.cast_unsigned(), modified);
    Info { owner: Some((stat.st_uid, stat.st_gid)), ..info }
}
