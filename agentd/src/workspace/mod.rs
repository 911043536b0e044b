//! Decides where a session's files go, and what a wake may do to the directory that it finds.

mod directory_id;

use std::{
    fs,
    path::{Path, PathBuf},
};

use agentd_checkpoint::is_empty_directory;
use agentd_journal::Workspace;
use agentd_types::{ApiError, ErrorCode, Result, UnknownFields, cannot};

use self::directory_id::{identify, is_same_directory};

/// Where the caller of a wake wants the files.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// None puts them where they were.
    pub directory: Option<PathBuf>,
    /// The directory's contents may be replaced, once they have been saved.
    pub overwrite: bool,
}

/// What a wake does with the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreAction {
    /// The directory is missing or empty, so the checkpoint is restored into it.
    Fill,
    /// It is the directory that the session left, so it is used as it is, with the user's edits.
    Keep,
    /// Its files are saved as a labelled checkpoint, and then replaced.
    Replace,
}

/// Where a wake will put the files, and how.
pub struct WorkspacePlan {
    pub path: PathBuf,
    pub managed: bool,
    pub action: RestoreAction,
}

/// Creates the directory if it is missing, and records what a later wake needs to recognise it.
pub fn adopt(path: PathBuf, managed: bool) -> Result<Workspace> {
    fs::create_dir_all(&path).map_err(cannot("create", &path))?;
    let directory_id = Some(identify(&path).map_err(cannot("open", &path))?);
    let unknown = UnknownFields::default();
    Ok(Workspace { path, managed, restoring: false, directory_id, unknown })
}

/// The workspace of a fork that has no files yet. It is `directory`, or else a managed workspace.
pub fn for_fork(directory: Option<PathBuf>, managed_path: PathBuf) -> Result<Workspace> {
    let managed = directory.is_none();
    let path = storable(directory.as_deref().map_or(managed_path, resolve))?;
    if !is_empty_directory(&path).map_err(cannot("read", &path))? {
        return Err(ApiError::new(
            ErrorCode::WorkspaceConflict,
            format!("{} is not empty", path.display()),
            "Give -C a new or empty directory.",
        ));
    }
    let unknown = UnknownFields::default();
    Ok(Workspace { path, managed, restoring: true, directory_id: None, unknown })
}

/// Decides where a wake puts the files of the workspace `last_used`. It changes nothing.
///
/// `managed_path` is where this daemon keeps a managed workspace for the session.
pub fn plan_wake(
    last_used: &Workspace,
    asked: &Placement,
    is_rollback: bool,
    managed_path: &Path,
) -> Result<WorkspacePlan> {
    let path = match &asked.directory {
        Some(directory) => directory,
        None if last_used.managed => managed_path,
        None => &last_used.path,
    };
    let path = storable(resolve(path))?;
    let managed = path == managed_path;
    let is_same = last_used.directory_id.as_ref().is_some_and(|id| is_same_directory(id, &path));
    let action = if is_empty_directory(&path).map_err(cannot("read", &path))? {
        RestoreAction::Fill
    } else if managed || asked.overwrite || (is_same && last_used.restoring) {
        RestoreAction::Replace
    } else if is_same && !is_rollback {
        RestoreAction::Keep
    } else {
        let contents = if is_same {
            "your files, which a rollback would replace"
        } else {
            "files and is not the directory that the session left"
        };
        return Err(ApiError::new(
            ErrorCode::WorkspaceConflict,
            format!("{} holds {contents}", path.display()),
            "Run `session restore` with -C and an empty directory, or with --overwrite, which \
             saves those files as a checkpoint first.",
        ));
    };
    Ok(WorkspacePlan { path, managed, action })
}

/// Checks that a directory that the user offers as a workspace exists, and resolves its links.
pub fn existing_directory(path: &Path) -> Result<PathBuf> {
    let refuse = |cause: &dyn std::fmt::Display| {
        let message = format!("cannot use {} as a directory: {cause}", path.display());
        ApiError::invalid(message, "Give a directory that exists where the daemon runs.")
    };
    let resolved = path.canonicalize().map_err(|error| refuse(&error))?;
    if resolved.is_dir() { storable(resolved) } else { Err(refuse(&"it is a file")) }
}

/// Refuses a path that is not UTF-8, because the journal stores paths as text.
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
        let left = adopt(managed.clone(), true).unwrap();
        for (link, name, is_accepted) in [("a", &b"text"[..], true), ("b", b"\xff", false)] {
            let link = root.path().join(link);
            let target = root.path().join(OsStr::from_bytes(name));
            fs::create_dir(&target).unwrap();
            std::os::unix::fs::symlink(target, &link).unwrap();
            let asked = Placement { directory: Some(link.clone()), overwrite: false };
            assert_eq!(existing_directory(&link).is_ok(), is_accepted);
            assert_eq!(plan_wake(&left, &asked, false, &managed).is_ok(), is_accepted);
            assert_eq!(for_fork(asked.directory, managed.clone()).is_ok(), is_accepted);
            assert_eq!(StateDir::lock(&link).is_ok(), is_accepted);
        }
    }

    #[test]
    fn a_wake_replaces_only_what_it_may() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("repo");
        let managed = resolve(&root.path().join("managed"));
        let mut workspace = adopt(path.clone(), false).unwrap();
        let plan = |workspace: &Workspace, overwrite| {
            let asked = Placement { directory: None, overwrite };
            plan_wake(workspace, &asked, false, &managed)
                .map(|plan| plan.action)
                .map_err(|error| error.code)
        };
        assert_eq!(plan(&workspace, false), Ok(RestoreAction::Fill));

        fs::write(path.join("edit"), "the user's").unwrap();
        assert_eq!(plan(&workspace, false), Ok(RestoreAction::Keep));
        workspace.restoring = true;
        assert_eq!(plan(&workspace, false), Ok(RestoreAction::Replace));

        fs::rename(&path, root.path().join("old")).unwrap();
        assert_eq!(plan(&workspace, false), Ok(RestoreAction::Fill));
        fs::create_dir_all(path.join("another project")).unwrap();
        assert_eq!(plan(&workspace, false), Err(ErrorCode::WorkspaceConflict));
        assert_eq!(plan(&workspace, true), Ok(RestoreAction::Replace));

        workspace.managed = true;
        fs::create_dir_all(managed.join("unsaved")).unwrap();
        assert_eq!(plan(&workspace, false), Ok(RestoreAction::Replace));
    }
}
