//! Works out the mounts of the namespace tier: which paths are writable, private, hidden or
//! protected.

use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::candidates::Candidates;
use super::grant::DefaultGrants;
use super::inputs::PlanInputs;
use super::lookup::PathLookup;
use super::{fixed_paths, git};
use crate::Network;
use crate::confine::mounts::{Mount, MountKind};
use crate::confine::namespaces::{RUN, TMP};
use crate::confine::user::RunAsUser;
use crate::confine::{PathAccess, PathRule};

/// In an ordinary user's namespace, root's files seem to belong to nobody. `ssh` refuses to start if a
/// file here belongs neither to root nor to its user.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

/// Returns the mounts to make, parents first.
pub(super) fn list(
    inputs: &PlanInputs,
    rules: &[PathRule],
    defaults: &DefaultGrants,
    run_as: Option<&RunAsUser>,
) -> Vec<Mount> {
    let mut candidates = Candidates::default();
    for rule in rules {
        if rule.access == PathAccess::Write {
            candidates.set(rule.path(), MountKind::Writable);
        } else {
            candidates.add(rule.path(), MountKind::ReadOnly);
        }
    }
    add_private_directories(inputs, rules, &mut candidates);
    for path in &inputs.hidden {
        let Ok(metadata) = path.metadata() else { continue };
        let kind =
            if metadata.is_dir() { MountKind::HiddenDirectory } else { MountKind::HiddenFile };
        candidates.set(path, kind);
    }
    // Before ABI 9, Landlock would let a sandbox with no network reach a bus or Docker there.
    let limits_network =
        inputs.policy.network == Some(Network::Off) || !inputs.policy.allow_hosts.is_empty();
    if limits_network && can_replace(RUN, rules) {
        candidates.add(RUN, MountKind::HiddenDirectory);
    }
    if let Some(user) = run_as {
        hide_blocking_parents(user, rules, &mut candidates);
    }
    if !geteuid().is_root()
        && Path::new(SSH_SETTINGS).read_dir().is_ok_and(|mut files| files.next().is_some())
    {
        candidates.add(SSH_SETTINGS, MountKind::OwnedCopy);
    }
    add_symlinks(inputs, &mut candidates);
    if inputs.policy.protect_git {
        protect_git_settings(inputs, &mut candidates);
    }
    fixed_paths::apply(inputs, rules, defaults, &mut candidates);
    candidates.into_mounts()
}

/// Gives the sandbox its own `/tmp`, `/dev/shm` and `/dev/pts`. It keeps the host's directory if the
/// caller asked for that path, or for a parent of it.
fn add_private_directories(inputs: &PlanInputs, rules: &[PathRule], candidates: &mut Candidates) {
    if can_replace(TMP, rules) {
        match &inputs.real_tmp {
            Some(tmp) => candidates.move_directory(tmp, TMP.as_ref(), MountKind::PrivateTmp),
            None => candidates.set(TMP, MountKind::Tmpfs),
        }
    }
    for (path, kind) in [("/dev/shm", MountKind::Tmpfs), ("/dev/pts", MountKind::Devpts)] {
        if can_replace(path, rules) {
            candidates.set(path, kind);
        }
    }
}

/// Whether `path` is a plain directory that the caller has not asked for.
fn can_replace(path: &str, rules: &[PathRule]) -> bool {
    let path = Path::new(path);
    let is_requested = rules.iter().any(|rule| rule.required && path.starts_with(rule.path()));
    !is_requested && path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// An allowed path may be below a directory that the `--run-as` user cannot enter, such as root's
/// home. This replaces each such directory with an empty one that the user can pass through.
fn hide_blocking_parents(user: &RunAsUser, rules: &[PathRule], candidates: &mut Candidates) {
    for rule in rules {
        let blocking = rule.path().ancestors().skip(1).filter(|parent| !user.can_enter(parent));
        if let Some(outermost) = blocking.last() {
            candidates.add(outermost, MountKind::HiddenDirectory);
        }
    }
}

/// Rules name real paths, but programs often reach those paths through symbolic links. This keeps
/// such links visible where a mount would hide them.
fn add_symlinks(inputs: &PlanInputs, candidates: &mut Candidates) {
    let search_path: Vec<PathBuf> = std::env::split_paths(inputs.search_path).collect();
    let policy_paths = inputs.policy.read.iter().chain(&inputs.policy.write);
    let named = policy_paths.chain(inputs.programs).chain(&search_path).map(PathBuf::as_path);
    let named = named.chain(inputs.home).chain([inputs.workspace]);
    let mut paths: Vec<PathBuf> = named.map(|path| inputs.workspace.join(path)).collect();
    // The private `/tmp` would also hide the commands that are links in a `PATH` directory there.
    for directory in search_path.iter().filter(|directory| directory.starts_with(TMP)) {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|file_type| file_type.is_symlink()) {
                paths.push(entry.path());
            }
        }
    }
    for link in paths.iter().filter_map(|path| PathLookup::new(path)).flat_map(|found| found.links)
    {
        candidates.add_link(&link);
    }
}

/// Makes git's hooks and settings read-only. Their parent directories are pinned, or the agent could
/// move one aside and create a new one in its place.
fn protect_git_settings(inputs: &PlanInputs, candidates: &mut Candidates) {
    for path in git::paths_to_protect(inputs) {
        for parent in path.ancestors().skip(1) {
            if *candidates.add(parent, MountKind::Pinned) == MountKind::Writable {
                break;
            }
        }
        candidates.set(path, MountKind::Protected);
    }
}
