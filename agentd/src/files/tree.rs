//! Resolves a path inside a workspace. This is the only code that follows a link or `..`.

use std::{
    ffi::{OsStr, OsString},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, Result};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::{
    error::{Error, cannot},
    folder::{Entry, Handle, ITSELF, Info},
};

/// How many levels a path or a walk may have. Each holds a descriptor.
pub const MAX_DEPTH: usize = 128;
/// How many links one path may lead through, as in the kernel.
const MAX_LINKS: usize = 40;

/// A directory that no path leaves, as one call sees it.
pub struct Tree {
    pub(super) top: Handle,
    /// Where it is, or was when it was saved.
    pub(super) path: PathBuf,
    /// The absolute paths that may not be changed.
    pub(super) protected: Vec<PathBuf>,
    /// The caller has left, or the sandbox has ended.
    pub(super) stop: CancellationToken,
}

/// Whether a link at the very end of a path is followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

/// Where a path leads, whether or not something is there.
pub struct Place {
    /// From the top, without links. Empty for the top itself.
    pub path: PathBuf,
    /// The folders on the way that exist, from the top down to just above `folder`.
    pub above: Vec<Handle>,
    /// The last folder on the way that exists.
    pub folder: Handle,
    /// The directories that are missing between `folder` and `name`.
    pub missing: Vec<OsString>,
    pub name: OsString,
    pub info: Option<Info>,
}

impl Tree {
    pub(super) fn locate(&self, given: &Path, last_link: LastLink) -> Result<Place> {
        let outside = || ApiError::from(Error::Outside(given.into(), self.path.clone()));
        let failed = cannot::<io::Error>("reach", given);
        let (mut above, mut folder, mut path) = (Vec::new(), self.top.clone(), PathBuf::new());
        let mut ahead: Vec<_> = self.names_in(given).ok_or_else(outside)?.collect();
        let mut links = 0;
        loop {
            let Some(name) = ahead.pop() else {
                // The path ends at a folder that is open already, so step back and name it.
                let name = path.file_name().unwrap_or(ITSELF.as_ref()).to_owned();
                let folder = above.pop().unwrap_or(folder);
                let info = Some(folder.stat(&name).map_err(&failed)?);
                return Ok(Place { path, above, folder, missing: Vec::new(), name, info });
            };
            if name == ".." {
                folder = above.pop().ok_or_else(outside)?;
                path.pop();
                continue;
            }
            let info = match folder.stat(&name) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                found => Some(found.map_err(&failed)?),
            };
            if let Some(target) = info.as_ref().and_then(|info| info.link_target.as_ref())
                && (last_link == LastLink::Follow || !ahead.is_empty())
            {
                links += 1;
                if links > MAX_LINKS {
                    let cause = format!("it leads in a circle, or through over {MAX_LINKS} links");
                    return Err(failed(io::Error::other(cause)));
                }
                if target.is_absolute() {
                    (above, folder, path) = (Vec::new(), self.top.clone(), PathBuf::new());
                }
                ahead.extend(self.names_in(target).ok_or_else(outside)?);
                continue;
            }
            path.push(&name);
            if info.is_some() && !ahead.is_empty() {
                check_depth(above.len() + 1)?;
                let below = folder.enter(&name).map_err(&failed)?;
                above.push(std::mem::replace(&mut folder, below));
                continue;
            }
            if ahead.iter().any(|name| name == "..") {
                return Err(failed(Errno::NOENT.into()));
            }
            check_depth(above.len() + ahead.len())?;
            let (mut missing, mut name) = (Vec::new(), name);
            for next in ahead.into_iter().rev() {
                path.push(&next);
                missing.push(std::mem::replace(&mut name, next));
            }
            return Ok(Place { path, above, folder, missing, name, info });
        }
    }

    /// Like `locate`, but something must be there.
    pub(super) fn find(&self, given: &Path, last_link: LastLink) -> Result<(Place, Info)> {
        let place = self.locate(given, last_link)?;
        let info = place.info.clone().ok_or(Errno::NOENT).map_err(cannot("find", given))?;
        Ok((place, info))
    }

    /// The names in a path, last first. None if it is absolute and starts elsewhere.
    fn names_in(&self, path: &Path) -> Option<impl Iterator<Item = OsString>> {
        let path = if path.is_absolute() { path.strip_prefix(&self.path).ok()? } else { path };
        let names: Vec<_> = path.iter().filter(|it| *it != ITSELF).map(OsStr::to_owned).collect();
        Some(names.into_iter().rev())
    }

    /// Fails once the call has to stop.
    pub(super) fn check_running(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Error::Stopped.into()) } else { Ok(()) }
    }

    /// Blocks until `event`, or until the call has to stop.
    pub(super) fn wait<T>(&self, event: impl Future<Output = T>) -> Result<T> {
        let outcome =
            tokio::runtime::Handle::current().block_on(self.stop.run_until_cancelled(event));
        outcome.ok_or_else(|| Error::Stopped.into())
    }

    /// Makes a long read fail once the call has to stop.
    pub(super) fn stoppable(&self, reader: impl Read) -> impl Read {
        Stoppable(self, reader)
    }
}

impl Place {
    /// Describes what is there now.
    pub fn entry(&self) -> Result<Entry> {
        let info = self.folder.stat(&self.name).map_err(cannot("find", &self.path))?;
        Ok(Entry { path: self.path.clone(), info })
    }

    pub fn enter(&self) -> Result<Handle> {
        self.folder.enter(&self.name).map_err(cannot("open", &self.path))
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    ApiError::check_limit("the depth of a directory", depth, MAX_DEPTH)
}

struct Stoppable<'a, R>(&'a Tree, R);

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.check_running().map_err(io::Error::other)?;
        self.1.read(buffer)
    }
}
