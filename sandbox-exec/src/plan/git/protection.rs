//! Finds the files through which a repository can make git run programs. If an agent changed them,
//! the user's git would later run the agent's code outside the sandbox.

use std::path::{Path, PathBuf};

use super::directory::all_directories;
use crate::plan::inputs::PlanInputs;
use crate::plan::lookup::real_path;

/// The names in a git directory through which a repository can make git run programs. The daemon's
/// own file operations refuse to change them too.
pub const GIT_SETTINGS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

/// The [`GIT_SETTINGS`] that exist in the workspace's repository and its submodules, and its `.git` if that only points
/// to the git directory. A path that the policy names as writable is left out.
pub(in crate::plan) fn paths_to_protect(inputs: &PlanInputs) -> Vec<PathBuf> {
    let workspace = &inputs.real_workspace;
    let mut candidates = workspace.ancestors().map(|directory| directory.join(".git"));
    let Some(dot_git) = candidates.find(|path| exists(path)) else { return Vec::new() };

    let directories = all_directories(&dot_git);
    let mut paths: Vec<_> = directories
        .iter()
        .flat_map(|git_dir| GIT_SETTINGS.map(|name| git_dir.join(name)))
        .collect();
    paths.retain(|path| exists(path));
    if dot_git.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
        paths.push(dot_git);
    }

    let writable: Vec<_> =
        inputs.policy.write.iter().map(|path| real_path(&workspace.join(path))).collect();
    paths.retain(|path| !writable.contains(path));
    paths
}

/// A broken symbolic link counts as existing.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
