//! The target of a restore and the staging directory in it. Dropping them undoes their traces.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode};

use super::finish::times;
use crate::disk::{Loans, STAGING, Stamp, Top, descriptor_path, join, remove_entry};
use crate::format::directory::Time;
use crate::{Error, Result};

pub struct Target {
    pub top: Top,
    /// How to leave it as it was found.
    undo: Cell<Option<Undo>>,
}

struct Undo {
    modified: Time,
    /// Deepest first.
    created: Vec<PathBuf>,
}

impl Target {
    pub fn open(path: &Path) -> Result<Self> {
        let created =
            path.ancestors().take_while(|path| !path.exists()).map(PathBuf::from).collect();
        fs::create_dir_all(path).map_err(|cause| Error::Local {
            action: "create",
            path: path.into(),
            cause,
        })?;
        let top = Top::open(path)?;
        let stat = rustix::fs::fstat(&top).map_err(|error| top.error("read", b"", error))?;
        Ok(Self { top, undo: Some(Undo { modified: Stamp::from(stat).modified, created }).into() })
    }

    pub fn keep(&self) {
        self.undo.set(None);
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        // The failure that led here is the one to report.
        let Some(Undo { modified, created }) = self.undo.take() else { return };
        rustix::fs::utimensat(CWD, descriptor_path(&self.top), &times(modified), AtFlags::empty())
            .ok();
        created.iter().try_for_each(fs::remove_dir).ok();
    }
}

pub struct Stage<'a> {
    pub target: &'a Top,
    /// The tree that is being built.
    pub new: Top,
    /// Where the old contents go.
    pub old: Top,
}

impl<'a> Stage<'a> {
    pub fn create(target: &'a Top, loans: &Loans) -> Result<Self> {
        let create = || -> std::io::Result<Self> {
            loans.open(b"")?;
            remove_entry(target, STAGING)?;
            rustix::fs::mkdirat(target, STAGING, Mode::RWXU)?;
            let staging = target.reach(STAGING.to_bytes())?;
            let part = |name: &[u8]| {
                rustix::fs::mkdirat(&staging, name, Mode::RWXU)?;
                target.stand_in(&join(STAGING.to_bytes(), name))
            };
            Ok(Self { target, new: part(b"new")?, old: part(b"old")? })
        };
        create().map_err(|cause| target.error("write in", b"", cause))
    }

    pub fn remove(self) -> Result<()> {
        remove_entry(self.target, STAGING)
            .map_err(|cause| self.target.error("delete", STAGING.to_bytes(), cause))
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        // Whatever stays is ignored by captures and removed by the next restore.
        remove_entry(self.target, STAGING).ok();
    }
}
