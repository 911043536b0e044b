//! Copies a profile's files into a session's private home. The agent owns that directory and the
//! daemon is not confined, so no link in it is ever followed.

use std::{
    fs::{File, Metadata},
    io::{self, ErrorKind, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
};

use agentd_types::Options;
use rustix::{
    fs::{AtFlags, Gid, Mode, OFlags, Uid, chownat, fstat, mkdirat, open, openat, unlinkat},
    io::Errno,
};
use serde::Deserialize;

use super::{Error, Profile};

/// The largest profile, and the largest file that one copies.
const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct HomeFiles {
    /// Copied when absent, and then the agent's to change.
    settings: Vec<HomePath>,
    /// Copied at every start, and never saved.
    secrets: Vec<HomePath>,
    pub unsaved: Vec<String>,
}

impl HomeFiles {
    pub fn keep_secrets_unsaved(&mut self) {
        self.unsaved.extend(self.secrets.iter().map(HomePath::glob));
    }
}

/// A path that stays inside a home, and that as a glob matches only itself.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct HomePath(String);

impl HomePath {
    /// Without a slash, a glob would match the name in every directory.
    pub fn glob(&self) -> String {
        if self.0.contains('/') { self.0.clone() } else { format!("/{}", self.0) }
    }
}

impl AsRef<Path> for HomePath {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl TryFrom<String> for HomePath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path.split('/').any(|name| matches!(name, "" | "." | ".." | "~"))
            || path.contains(['*', '?', '[', '{', '\\', '!', '#', '\0'])
        {
            return Err(format!("{path:?} is not a plain path relative to the home"));
        }
        Ok(Self(path))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Keep,
    Replace,
}

impl Profile {
    /// The files that it takes from the real home.
    pub fn home_files(&self) -> impl Iterator<Item = &str> {
        self.home.settings.iter().chain(&self.home.secrets).map(|path| path.0.as_str())
    }

    /// Writes the files through which options reach the agent.
    pub fn write_options(&self, options: &Options, home: &Path) -> Result<(), Error> {
        for (name, option) in &self.options {
            if let (Some(HomePath(path)), Some(value)) = (&option.file, options.get(name)) {
                write_file(
                    home,
                    path,
                    option.contents.as_ref().unwrap_or(value).as_bytes(),
                    Existing::Replace,
                )
                .map_err(|source| Error::Unwritable { path: path.into(), source })?;
            }
        }
        Ok(())
    }

    /// Copies the profile's files from `real_home`, skipping those that it lacks. Settings that
    /// `home` already has are kept, and secrets are replaced.
    pub fn furnish(&self, real_home: &Path, home: &Path) -> Result<(), Error> {
        let settings = self.home.settings.iter().map(|path| (path, Existing::Keep));
        let secrets = self.home.secrets.iter().map(|path| (path, Existing::Replace));
        for (HomePath(path), existing) in settings.chain(secrets) {
            let original = real_home.join(path);
            let contents = match read_file(&original) {
                Ok(contents) => contents,
                Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                Err(source) => return Err(Error::Unreadable { path: original, source }),
            };
            write_file(home, path, &contents, existing)
                .map_err(|source| Error::Unwritable { path: path.into(), source })?;
        }
        Ok(())
    }
}

/// Reads a regular file of bounded size. A FIFO is refused without waiting for its writer.
pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut contents = Vec::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut contents)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_FILE_BYTES} bytes")));
    }
    Ok(contents)
}

fn write_file(home: &Path, path: &str, contents: &[u8], existing: Existing) -> io::Result<()> {
    let (parents, name) = path.rsplit_once('/').unwrap_or(("", path));
    let owner = home.metadata()?;
    let dir = make_directories(home, parents, &owner)?;
    if existing == Existing::Replace {
        match unlinkat(&dir, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    // With EXCL the file is a new one: neither a symbolic link's target nor a hard link's twin.
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match openat(&dir, name, flags, Mode::RUSR | Mode::WUSR) {
        Ok(file) => give(&file, &owner).and_then(|()| File::from(file).write_all(contents)),
        Err(Errno::EXIST) if existing == Existing::Keep => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Opens `path` below `home` one name at a time, making what is missing.
fn make_directories(home: &Path, path: &str, owner: &Metadata) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut dir = open(home, flags, Mode::empty())?;
    for name in path.split_terminator('/') {
        match mkdirat(&dir, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        dir = openat(&dir, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
        give(&dir, owner)?;
    }
    Ok(dir)
}

/// A home that belongs to the user of `--run-as` must hold only what that user can use.
fn give(file: &OwnedFd, owner: &Metadata) -> io::Result<()> {
    if fstat(file)?.st_uid != owner.uid() {
        let (user, group) = (Uid::from_raw(owner.uid()), Gid::from_raw(owner.gid()));
        chownat(file, "", Some(user), Some(group), AtFlags::EMPTY_PATH)?;
    }
    Ok(())
}
