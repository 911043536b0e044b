//! A file that gets its name only when it is whole.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::{PermissionsExt, fchown},
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, fstat, linkat, openat, renameat, unlinkat},
    io::Errno,
};

use super::{
    disk::{describe, path_of},
    folder::{Handle, ITSELF, Info},
    read::PIECE_BYTES,
};

/// How the name starts that an entry has for the moment before it replaces another.
pub const TEMPORARY_PREFIX: &str = ".agentd-new-";

/// It has no name at all where the file system allows, so that neither a checkpoint nor a crash of
/// the daemon leaves part of it behind.
pub struct Draft {
    pub file: File,
    temporary: Option<Temporary>,
}

impl Draft {
    pub fn new(folder: &Handle) -> io::Result<Self> {
        let (flags, mode) = (OFlags::WRONLY | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR);
        match openat(folder.fd()?, ITSELF, flags | OFlags::TMPFILE, mode) {
            Err(Errno::OPNOTSUPP) => {
                let temporary = Temporary::new(folder)?;
                let flags = flags | OFlags::CREATE | OFlags::EXCL;
                let file = openat(folder.fd()?, &temporary.name, flags, mode)?.into();
                Ok(Self { file, temporary: Some(temporary) })
            }
            opened => Ok(Self { file: opened?.into(), temporary: None }),
        }
    }

    /// Adds all of `contents`, and returns how many bytes that was.
    pub fn append(&mut self, mut contents: impl Read) -> io::Result<u64> {
        let mut file = BufWriter::with_capacity(PIECE_BYTES, &mut self.file);
        let count = io::copy(&mut contents, &mut file)?;
        file.flush().map(|()| count)
    }

    /// Puts it in the place of `replaced`, whose owner it gets where that is allowed. As with any
    /// write, set-id bits are lost.
    pub fn publish(
        self,
        folder: &Handle,
        name: &OsStr,
        mode: u32,
        replaced: Option<&Info>,
    ) -> io::Result<Info> {
        if let Some((user, group)) = replaced.and_then(|info| info.owner) {
            fchown(&self.file, Some(user), Some(group)).ok();
        }
        self.file.set_permissions(Permissions::from_mode(mode & 0o777))?;
        match self.temporary {
            Some(temporary) => temporary.rename(folder, name)?,
            None => replace(folder, name, |name| {
                Ok(linkat(CWD, path_of(&self.file), folder.fd()?, name, AtFlags::SYMLINK_FOLLOW)?)
            })?,
        }
        Ok(describe(&fstat(&self.file)?))
    }
}

/// Has `create` make an entry that takes `name` in one step, whether or not that is free.
pub fn replace(
    folder: &Handle,
    name: &OsStr,
    create: impl Fn(&OsStr) -> io::Result<()>,
) -> io::Result<()> {
    match create(name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let temporary = Temporary::new(folder)?;
            create(&temporary.name)?;
            temporary.rename(folder, name)
        }
        created => created,
    }
}

/// A random name, which is removed when this is dropped.
struct Temporary {
    folder: Handle,
    name: OsString,
}

impl Temporary {
    fn new(folder: &Handle) -> io::Result<Self> {
        let number = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { folder: folder.clone(), name: format!("{TEMPORARY_PREFIX}{number:016x}").into() })
    }

    fn rename(self, folder: &Handle, name: &OsStr) -> io::Result<()> {
        Ok(renameat(self.folder.fd()?, &self.name, folder.fd()?, name)?)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Ok(fd) = self.folder.fd() {
            unlinkat(fd, &self.name, AtFlags::empty()).ok();
        }
    }
}
