//! Finds the git directory of a workspace that does not contain its own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config;
use crate::plan::file_prefix::read_prefix;
use crate::plan::path_checker::PathChecker;

const MAX_POINTER_BYTES: u64 = 8 << 10;

/// If the workspace is a linked worktree, returns the main repository's git directory. If it is a
/// submodule, returns the submodule's.
///
/// The agent can rewrite the workspace's `.git` file to name any directory. So the directory counts
/// only if the agent could not have made it, and it points back to the workspace.
pub(in crate::plan) fn external_directory(
    workspace: &Path,
    checker: &PathChecker,
) -> Option<PathBuf> {
    let named = workspace.join(read_pointer(&workspace.join(".git"), "gitdir: ")?);
    let git_dir = checker.resolve_trusted(&named)?;
    let is_workspace =
        |path: &Path| checker.resolve(&git_dir.join(path)).is_some_and(|real| real == workspace);

    // Only a linked worktree's git directory has a `gitdir` file.
    let directory = if let Some(dot_git) = read_pointer(&git_dir.join("gitdir"), "") {
        if !dot_git.ends_with(".git") || !is_workspace(dot_git.parent()?) {
            return None;
        }
        // The main repository is found by position, as MAIN in `MAIN/worktrees/NAME`. The
        // `commondir` file names it too, but the agent can edit that.
        git_dir.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?
    } else {
        let settings = config::read(&git_dir.join("config"));
        let worktree = settings.iter().rfind(|setting| setting.key == "core.worktree")?;
        if !is_workspace(worktree.value.as_ref()) {
            return None;
        }
        &git_dir
    };
    let is_repository = directory.join("HEAD").is_file() && directory.join("objects").is_dir();
    (is_repository && checker.can_allow_whole(directory)).then(|| directory.into())
}

/// Reads a file whose only line is `prefix` followed by a path, and returns the path.
fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let line = read_prefix(file, MAX_POINTER_BYTES)?;
    Some(OsStr::from_bytes(line.strip_prefix(prefix.as_bytes())?.trim_ascii_end()).into())
}
