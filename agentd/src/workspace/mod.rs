//! Where a session's files live, and what a wake may do to the directory that it finds.

mod mark;

use std::{
    fs,
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, ErrorCode, Result, cannot};
use serde::{Deserialize, Serialize};

use self::mark::Mark;

/// A session's workspace, as its journal records it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workspace {
    pub path: PathBuf,
    /// The daemon made the directory and may delete it. Otherwise it is the user's.
    pub managed: bool,
    /// A restore into it has begun and may not have ended, so its contents are not to be trusted.
    pub restoring: bool,
    mark: Option<Mark>,
}

/// Where a wake is asked to put the files.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The default is where they were.
    pub directory: Option<PathBuf>,
    /// The directory's contents may be replaced, once they are saved.
    pub overwrite: bool,
}

/// What a wake does with the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It is missing or empty: restore the base.
    Fill,
    /// It is the very directory that the session left: use it as it is, with the user's edits.
    Keep,
    /// Save what it holds as a labelled checkpoint, then restore the base.
    Replace,
}

impl Workspace {
    /// Creates the directory if need be, and marks it so that a wake will know it.
    pub fn adopt(path: PathBuf, managed: bool) -> Result<Self> {
        fs::create_dir_all(&path).map_err(cannot("create", &path))?;
        let mark = Mark::set(&path).map_err(cannot("open", &path))?;
        Ok(Self { path, managed, restoring: false, mark: Some(mark) })
    }

    /// The workspace of a fork whose files have yet to come: `directory`, or else a managed one.
    pub fn vacant(directory: Option<PathBuf>, managed_path: PathBuf) -> Result<Self> {
        let managed = directory.is_none();
        let path = storable(directory.as_deref().map_or(managed_path, resolve))?;
        if !agentd_checkpoint::is_empty_directory(&path).map_err(cannot("read", &path))? {
            let message = format!("{} is not empty", path.display());
            return Err(ApiError::new(
                ErrorCode::WorkspaceConflict,
                message,
                "Give -C a new or empty directory.",
            ));
        }
        Ok(Self { path, managed, restoring: true, mark: None })
    }

    /// Decides where the files go, without changing anything. `managed_path` is where this daemon
    /// keeps a managed workspace for the session.
    pub fn plan_wake(
        &self,
        asked: &Placement,
        is_rollback: bool,
        managed_path: &Path,
    ) -> Result<(Self, Arrival)> {
        let path = match &asked.directory {
            Some(directory) => directory,
            None if self.managed => managed_path,
            None => &self.path,
        };
        let path = storable(resolve(path))?;
        let managed = path == managed_path;
        let is_same = self.mark.as_ref().is_some_and(|mark| mark.is_on(&path));
        let arrival = if agentd_checkpoint::is_empty_directory(&path)
            .map_err(cannot("read", &path))?
        {
            Arrival::Fill
        } else if managed || asked.overwrite || (is_same && self.restoring) {
            Arrival::Replace
        } else if is_same && !is_rollback {
            Arrival::Keep
        } else {
            let why = match is_same {
                true => "your files, which a rollback would replace",
                false => "files and is not the directory that the session left",
            };
            return Err(ApiError::new(
                ErrorCode::WorkspaceConflict,
                format!("{} holds {why}", path.display()),
                "Run `session restore` with -C and an empty directory, or with --overwrite, which \
                 saves those files as a checkpoint first.",
            ));
        };
        Ok((Self { path, managed, restoring: false, mark: None }, arrival))
    }
}

/// Checks that a directory that the user offers as a workspace exists, and resolves its links.
pub fn existing(path: &Path) -> Result<PathBuf> {
    let refuse = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot use {} as a directory: {cause}", path.display());
        ApiError::invalid(message, "Give a directory that exists where the daemon runs.")
    };
    let resolved = path.canonicalize().map_err(|error| refuse(&error))?;
    if resolved.is_dir() { storable(resolved) } else { Err(refuse(&"it is a file")) }
}

/// The journal holds paths as text, and a link can lead to one that is not.
pub fn storable(path: PathBuf) -> Result<PathBuf> {
    if path.to_str().is_some() {
        return Ok(path);
    }
    let message = format!("cannot use {} as a directory: its path is not UTF-8", path.display());
    Err(ApiError::invalid(message, "Rename it. The names below it may hold any byte."))
}

/// Resolves the links in as much of `path` as exists.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
        Some((parent, name)) => resolve(parent).join(name),
        None => path.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    use super::*;
    use crate::state_dir::StateDir;

    #[test]
    fn a_link_to_a_path_that_cannot_be_stored_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let managed = root.path().join("managed");
        let left = Workspace::adopt(managed.clone(), true).unwrap();
        for (link, name, is_taken) in [("a", &b"text"[..], true), ("b", b"\xff", false)] {
            let (link, target) =
                (root.path().join(link), root.path().join(OsStr::from_bytes(name)));
            fs::create_dir(&target).unwrap();
            std::os::unix::fs::symlink(target, &link).unwrap();
            let asked = Placement { directory: Some(link.clone()), overwrite: false };
            assert_eq!(existing(&link).is_ok(), is_taken);
            assert_eq!(left.plan_wake(&asked, false, &managed).is_ok(), is_taken);
            assert_eq!(Workspace::vacant(asked.directory, managed.clone()).is_ok(), is_taken);
            assert_eq!(StateDir::lock(&link).is_ok(), is_taken);
        }
    }

    #[test]
    fn a_wake_replaces_only_what_it_may() {
        let root = tempfile::tempdir().unwrap();
        let (path, managed) = (root.path().join("repo"), resolve(&root.path().join("managed")));
        let mut workspace = Workspace::adopt(path.clone(), false).unwrap();
        let plan = |workspace: &Workspace, overwrite| {
            let asked = Placement { directory: None, overwrite };
            workspace
                .plan_wake(&asked, false, &managed)
                .map(|plan| plan.1)
                .map_err(|error| error.code)
        };
        assert_eq!(plan(&workspace, false), Ok(Arrival::Fill));

        fs::write(path.join("edit"), "the user's").unwrap();
        assert_eq!(plan(&workspace, false), Ok(Arrival::Keep));
        workspace.restoring = true;
        assert_eq!(plan(&workspace, false), Ok(Arrival::Replace));

        fs::rename(&path, root.path().join("old")).unwrap();
        assert_eq!(plan(&workspace, false), Ok(Arrival::Fill));
        fs::create_dir_all(path.join("another project")).unwrap();
        assert_eq!(plan(&workspace, false), Err(ErrorCode::WorkspaceConflict));
        assert_eq!(plan(&workspace, true), Ok(Arrival::Replace));

        workspace.managed = true;
        fs::create_dir_all(managed.join("unsaved")).unwrap();
        assert_eq!(plan(&workspace, false), Ok(Arrival::Replace));
    }
}
