//! Works out the mounts of the namespace tier: which paths are writable, private, hidden or
//! protected.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::git;
use super::inputs::PlanInputs;
use super::lookup::PathLookup;
use crate::confine::mounts::{Mount, MountKind};
use crate::confine::namespaces::TMP;
use crate::confine::user::RunAsUser;
use crate::confine::{PathAccess, PathRule};

/// In an ordinary user's namespace, root's files seem to belong to nobody. `ssh` refuses to start if a
/// file here belongs neither to root nor to its user.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

/// What the sandbox should see at each path. It is ordered by path, so parents come first.
type Candidates = BTreeMap<PathBuf, MountKind>;

/// Returns the mounts to make, parents first.
pub(super) fn list(
    inputs: &PlanInputs,
    rules: &[PathRule],
    run_as: Option<&RunAsUser>,
) -> Vec<Mount> {
    let mut candidates = Candidates::new();
    for rule in rules {
        let kind = candidates.entry(rule.path().into()).or_insert(MountKind::ReadOnly);
        if rule.access == PathAccess::Write {
            *kind = MountKind::Writable;
        }
    }
    add_private_directories(inputs, rules, &mut candidates);
    for path in &inputs.hidden {
        let Ok(metadata) = path.metadata() else { continue };
        let kind =
            if metadata.is_dir() { MountKind::HiddenDirectory } else { MountKind::HiddenFile };
        candidates.insert(path.clone(), kind);
    }
    if let Some(user) = run_as {
        hide_blocking_parents(user, rules, &mut candidates);
    }
    if !geteuid().is_root()
        && Path::new(SSH_SETTINGS).read_dir().is_ok_and(|mut files| files.next().is_some())
    {
        candidates.entry(SSH_SETTINGS.into()).or_insert(MountKind::OwnedCopy);
    }
    add_symlinks(inputs, &mut candidates);
    if inputs.policy.protect_git {
        protect_git_settings(inputs, &mut candidates);
    }
    without_redundant(candidates)
}

/// Gives the sandbox its own `/tmp`, `/dev/shm` and `/dev/pts`. It keeps the host's directory if the
/// caller asked for that path, or for a parent of it.
fn add_private_directories(inputs: &PlanInputs, rules: &[PathRule], candidates: &mut Candidates) {
    let mut add = |path: &str, kind| {
        let path = Path::new(path);
        let is_requested = rules.iter().any(|rule| rule.required && path.starts_with(rule.path()));
        if is_requested || !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return;
        }
        if let MountKind::MovedFrom(source) = &kind {
            candidates.remove(Path::new(source));
        }
        candidates.insert(path.into(), kind);
    };
    match &inputs.real_tmp {
        Some(private_tmp) => add(TMP, MountKind::MovedFrom(private_tmp.into())),
        None => add(TMP, MountKind::Tmpfs),
    }
    add("/dev/shm", MountKind::Tmpfs);
    add("/dev/pts", MountKind::Devpts);
}

/// An allowed path may be below a directory that the `--run-as` user cannot enter, such as root's
/// home. This replaces each such directory with an empty one that the user can pass through.
fn hide_blocking_parents(user: &RunAsUser, rules: &[PathRule], candidates: &mut Candidates) {
    for rule in rules {
        let blocking = rule.path().ancestors().skip(1).filter(|parent| !user.can_enter(parent));
        if let Some(outermost) = blocking.last() {
            candidates.entry(outermost.into()).or_insert(MountKind::HiddenDirectory);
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
        if let Ok(target) = link.read_link() {
            candidates.entry(link).or_insert(MountKind::Symlink(target.into()));
        }
    }
}

/// Makes git's hooks and settings read-only. Their parent directories are pinned, or the agent could
/// move one aside and create a new one in its place.
fn protect_git_settings(inputs: &PlanInputs, candidates: &mut Candidates) {
    for path in git::paths_to_protect(inputs) {
        for parent in path.ancestors().skip(1) {
            let kind = candidates.entry(parent.into()).or_insert(MountKind::Pinned);
            if *kind == MountKind::Writable {
                break;
            }
        }
        candidates.insert(path, MountKind::Protected);
    }
}

/// The mount through which `path` is seen. `mounts` must have parents first.
pub(super) fn enclosing_mount<'a>(mounts: &'a [Mount], path: &Path) -> Option<&'a Mount> {
    mounts.iter().rfind(|mount| mount.kind != MountKind::Pinned && path.starts_with(mount.path()))
}

/// Leaves out each candidate that would change nothing, given the mount that encloses it.
fn without_redundant(candidates: Candidates) -> Vec<Mount> {
    let mut mounts: Vec<Mount> = Vec::new();
    for (path, kind) in candidates {
        let enclosing = enclosing_mount(&mounts, &path);
        let is_in_writable = enclosing.is_some_and(|mount| mount.kind == MountKind::Writable);
        let is_hidden = enclosing.is_some_and(|mount| mount.kind.hides_host_files());
        let is_needed = match kind {
            MountKind::Writable => !is_in_writable,
            MountKind::ReadOnly | MountKind::Symlink(_) => is_hidden,
            MountKind::Protected | MountKind::Pinned => is_in_writable,
            MountKind::HiddenDirectory | MountKind::HiddenFile | MountKind::OwnedCopy => !is_hidden,
            MountKind::MovedFrom(_) | MountKind::Tmpfs | MountKind::Devpts => true,
        };
        if !is_needed {
            continue;
        }
        // In a private directory, the parents of a mount point are made read-only. Otherwise a write
        // next to the mount would seem to work, and then be lost with the private directory.
        if let Some(private) = enclosing.filter(|mount| mount.kind.is_private_directory())
            && let Some(outermost_parent) =
                path.ancestors().skip(1).find(|parent| parent.parent() == Some(private.path()))
        {
            let kind = MountKind::HiddenDirectory;
            mounts.push(Mount { path: outermost_parent.into(), kind, needs_mount_point: true });
        }
        mounts.push(Mount { path: path.into(), kind, needs_mount_point: is_hidden });
    }
    mounts
}
