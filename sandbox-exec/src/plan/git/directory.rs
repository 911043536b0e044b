//! Finds the git directories of a workspace.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config::{self, Setting};
use crate::plan::file_prefix::read_prefix;
use crate::plan::path_checker::PathChecker;

const MAX_POINTER_BYTES: u64 = 8 << 10;
/// The most directories that are searched for those of submodules and linked worktrees.
const MAX_SEARCHED: usize = 1000;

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

/// The git directory that `dot_git` is or points to, and then the one that has a linked worktree's
/// settings, if there is one. The agent may have chosen both.
pub(super) fn named_directories(dot_git: &Path) -> Vec<PathBuf> {
    let follow =
        |file: &Path, prefix| file.with_file_name(read_pointer(file, prefix)?).canonicalize().ok();
    let git_dir = follow(dot_git, "gitdir: ").or_else(|| dot_git.canonicalize().ok());
    let common_dir = git_dir.as_ref().and_then(|git_dir| follow(&git_dir.join("commondir"), ""));
    git_dir.into_iter().chain(common_dir).collect()
}

/// The [`named_directories`], and the git directories of their submodules and linked worktrees.
pub(super) fn all_directories(dot_git: &Path) -> Vec<PathBuf> {
    let inner = |git_dir: &Path| ["modules", "worktrees"].map(|name| git_dir.join(name));
    let mut found = named_directories(dot_git);
    let mut pending: Vec<_> = found.iter().flat_map(|git_dir| inner(git_dir)).collect();
    for _ in 0..MAX_SEARCHED {
        let Some(directory) = pending.pop() else { break };
        if directory.join("HEAD").is_file() {
            pending.extend(inner(&directory));
            found.push(directory);
        } else {
            let entries = directory.read_dir().into_iter().flatten().flatten();
            pending.extend(entries.take(MAX_SEARCHED).map(|entry| entry.path()));
        }
    }
    found
}

/// The settings of the workspace's repository.
pub(super) fn repository_settings(workspace: &Path) -> Vec<Setting> {
    let directory = named_directories(&workspace.join(".git")).pop();
    directory.map(|directory| config::read(&directory.join("config"))).unwrap_or_default()
}

/// The URL of the remote `origin` of the workspace's repository.
pub fn origin_url(workspace: &Path) -> Option<String> {
    let mut settings = repository_settings(workspace).into_iter();
    settings.find(|setting| setting.key == "remote.origin.url").map(|setting| setting.value)
}

/// The top of the repository that the workspace is a part of, if that is above it. A repository of the
/// user's whole home does not count.
pub(in crate::plan) fn enclosing_repository<'a>(
    workspace: &'a Path,
    checker: &PathChecker,
) -> Option<&'a Path> {
    let top = workspace.ancestors().find(|directory| directory.join(".git").exists())?;
    (top != workspace && checker.can_allow_whole(top)).then_some(top)
}

/// Reads a file whose only line is `prefix` followed by a path, and returns the path.
fn read_pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let line = read_prefix(file, MAX_POINTER_BYTES)?;
    Some(OsStr::from_bytes(line.strip_prefix(prefix.as_bytes())?.trim_ascii_end()).into())
}
