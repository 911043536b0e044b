//! Finds the files through which a repository makes Git run programs, perhaps outside the sandbox.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::confine::mounts::Kind;
use crate::plan::lookup::head;
use crate::plan::{SandboxPlan, real_path};

/// Their names in a Git directory. The daemon keeps its calls on files from them too.
pub const GIT_SETTINGS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const MAX_POINTER_BYTES: u64 = 4096;

/// Protects those that exist, unless the policy names them as writable, and pins the directories
/// above them.
pub(in crate::plan) fn protect_settings(plan: &SandboxPlan, wanted: &mut BTreeMap<PathBuf, Kind>) {
    let workspace = real_path(&plan.workspace);
    let mut entries = workspace.ancestors().map(|directory| directory.join(".git"));
    let Some(entry) = entries.find(|entry| exists(entry)) else { return };
    let own = pointer(&entry, "gitdir:").or_else(|| entry.canonicalize().ok());
    let common = own.as_ref().and_then(|own| pointer(&own.join("commondir"), ""));
    let settings =
        own.iter().chain(&common).flat_map(|git| GIT_SETTINGS.map(|name| git.join(name)));
    let is_pointer = entry.symlink_metadata().is_ok_and(|found| !found.is_dir());

    let named: Vec<_> =
        plan.policy.write.iter().map(|path| real_path(&workspace.join(path))).collect();
    for path in settings.filter(|path| exists(path)).chain(is_pointer.then_some(entry)) {
        if named.contains(&path) {
            continue;
        }
        for parent in path.ancestors().skip(1) {
            let kind = wanted.entry(parent.into()).or_insert(Kind::Pinned);
            if *kind == Kind::Writable {
                break;
            }
        }
        wanted.insert(path, Kind::Protected);
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The directory that a one-line file names after `prefix`.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let line = head(file, MAX_POINTER_BYTES)?;
    let target = OsStr::from_bytes(line.strip_prefix(prefix.as_bytes())?.trim_ascii());
    file.parent()?.join(target).canonicalize().ok()
}
