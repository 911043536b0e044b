//! Write, make a directory, move and remove.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind, Read},
    path::Path,
};

use agentd_types::Result;
use rustix::{
    fs::{AtFlags, Mode, RenameFlags, mkdirat, renameat, renameat_with, unlinkat},
    io::Errno,
};

use super::{
    draft::Draft,
    error::cannot,
    folder::{Entry, Handle, Info},
    tree::{LastLink, Place, Tree, check_depth},
};

const FILE_MODE: u32 = 0o644;
/// Before the daemon's umask.
pub const DIRECTORY_MODE: u32 = 0o777;

impl Tree {
    /// `default_mode` is for a new file, and `mode` for any.
    pub fn write(
        &self,
        path: &Path,
        mode: Option<u32>,
        default_mode: Option<u32>,
        contents: impl Read,
    ) -> Result<Entry> {
        let mut place = self.locate(path, LastLink::Follow)?;
        self.check_writable(&place.path)?;
        let write = || {
            place.info.as_ref().map(Info::check_regular).transpose()?;
            let mut draft = Draft::new(&place.folder)?;
            draft.append(contents)?;
            draft.file.sync_data()?;
            self.check_running().map_err(io::Error::other)?;
            place.make_parents()?;
            let kept = place.info.as_ref().map(|info| info.mode);
            let mode = mode.or(kept).or(default_mode).unwrap_or(FILE_MODE);
            draft.publish(&place.folder, &place.name, mode, place.info.as_ref())
        };
        let info = write().map_err(cannot("write", path))?;
        Ok(Entry { path: place.path, info })
    }

    pub fn make_directory(&self, path: &Path, parents: bool) -> Result<Entry> {
        if parents {
            return self.ensure_directory(path, DIRECTORY_MODE)?.entry();
        }
        let place = self.locate(path, LastLink::Keep)?;
        self.check_writable(&place.path)?;
        let make = || -> io::Result<()> {
            place.check_parents()?;
            Ok(mkdirat(place.folder.fd()?, &place.name, Mode::from_raw_mode(DIRECTORY_MODE))?)
        };
        make().map_err(cannot("make", path))?;
        place.entry()
    }

    /// Makes a directory and those above it, unless it exists.
    pub(super) fn ensure_directory(&self, path: &Path, mode: u32) -> Result<Place> {
        let mut place = self.locate(path, LastLink::Follow)?;
        match &place.info {
            Some(info) if info.is_directory() => return Ok(place),
            Some(_) => return Err(cannot("make", path)(Errno::EXIST)),
            None => self.check_writable(&place.path)?,
        }
        let made = place.make_parents().and_then(|()| ensure(&place.folder, &place.name, mode));
        made.map_err(cannot("make", path))?;
        Ok(place)
    }

    pub fn rename(&self, path: &Path, destination: &Path, overwrite: bool) -> Result<Entry> {
        let (from, _) = self.find(path, LastLink::Keep)?;
        let to = self.locate(destination, LastLink::Keep)?;
        self.check_movable(&from.path)?;
        self.check_movable(&to.path)?;
        let rename = || -> io::Result<()> {
            to.check_parents()?;
            let (old, new) = (from.folder.fd()?, to.folder.fd()?);
            let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
            match renameat_with(old, &from.name, new, &to.name, flags) {
                // Some network file systems lack the flag.
                Err(Errno::INVAL) if to.info.is_none() => {
                    Ok(renameat(old, &from.name, new, &to.name)?)
                }
                renamed => Ok(renamed?),
            }
        };
        rename().map_err(cannot(&format!("move {path:?} to"), destination))?;
        to.entry()
    }

    pub fn remove(&self, path: &Path, recursive: bool, missing_ok: bool) -> Result<()> {
        let place = self.locate(path, LastLink::Keep)?;
        if place.info.is_none() {
            return if missing_ok { Ok(()) } else { Err(cannot("remove", path)(Errno::NOENT)) };
        }
        self.check_movable(&place.path)?;
        self.unlink(&place.folder, &place.name, recursive, 0).map_err(cannot("remove", path))
    }

    fn unlink(
        &self,
        folder: &Handle,
        name: &OsStr,
        recursive: bool,
        depth: usize,
    ) -> io::Result<()> {
        self.check_running().and(check_depth(depth)).map_err(io::Error::other)?;
        match unlinkat(folder.fd()?, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {}
            unlinked => return Ok(unlinked?),
        }
        if recursive {
            let below = folder.enter(name)?;
            for name in below.names()? {
                match self.unlink(&below, &name, true, depth + 1) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    unlinked => unlinked?,
                }
            }
        }
        Ok(unlinkat(folder.fd()?, name, AtFlags::REMOVEDIR)?)
    }
}

impl Place {
    pub(super) fn make_parents(&mut self) -> io::Result<()> {
        for name in std::mem::take(&mut self.missing) {
            let below = ensure(&self.folder, &name, DIRECTORY_MODE)?;
            self.above.push(std::mem::replace(&mut self.folder, below));
        }
        Ok(())
    }

    fn check_parents(&self) -> io::Result<()> {
        if self.missing.is_empty() { Ok(()) } else { Err(Errno::NOENT.into()) }
    }
}

fn ensure(folder: &Handle, name: &OsStr, mode: u32) -> io::Result<Handle> {
    match mkdirat(folder.fd()?, name, Mode::from_raw_mode(mode)) {
        Ok(()) | Err(Errno::EXIST) => folder.enter(name),
        Err(error) => Err(error.into()),
    }
}
