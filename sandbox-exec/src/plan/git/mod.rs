//! What git needs from outside the workspace, and which of its files to protect. Git is never
//! run: its settings can name programs.

mod config;
mod identity;
mod settings;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) use self::identity::identity;
pub use self::settings::GIT_SETTINGS;
pub(super) use self::settings::protect_settings;
use super::defaults::Bounds;
use super::lookup::head;

const MAX_POINTER_BYTES: u64 = 8 << 10;

/// The git directory of a linked worktree or a submodule. The agent can rewrite `.git`, so that
/// counts only if the directory, which the agent could not have made, points back.
pub(super) fn outer_directory(workspace: &Path, bounds: &Bounds) -> Option<PathBuf> {
    let named = workspace.join(pointer(&workspace.join(".git"), "gitdir: ")?);
    let own = bounds.editable.resolve_fixed(&named)?;
    let leads_here = |path: &Path| {
        bounds.editable.resolve(&own.join(path)).is_some_and(|real| real == workspace)
    };
    let directory = match pointer(&own.join("gitdir"), "") {
        // The place is the proof of the main repository: `commondir` is the agent's to edit.
        Some(back) if back.ends_with(".git") && leads_here(back.parent()?) => {
            own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?
        }
        Some(_) => return None,
        None => {
            let settings = config::read(&own.join("config"));
            let (_, back) = settings.iter().rfind(|(key, _)| key == "core.worktree")?;
            leads_here(back.as_ref()).then_some(&own)?
        }
    };
    let is_repository = directory.join("HEAD").is_file() && directory.join("objects").is_dir();
    (is_repository && bounds.admit(directory)).then(|| directory.into())
}

/// The path in a file of one line.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let line = head(file, MAX_POINTER_BYTES)?;
    Some(OsStr::from_bytes(line.strip_prefix(prefix.as_bytes())?.trim_ascii_end()).into())
}
