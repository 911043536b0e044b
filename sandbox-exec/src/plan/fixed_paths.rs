//! Mounts the workspace and the private home at paths that do not depend on where the host keeps them.
//! Virtual environments, package stores and agents' conversations all record absolute paths.
//!
//! The host's path of each becomes a symbolic link to the fixed one.

use std::path::{Path, PathBuf};

use super::candidates::Candidates;
use super::grant::DefaultGrants;
use super::inputs::{FixedPaths, PlanInputs};
use super::mount_points;
use crate::confine::PathRule;
use crate::confine::mounts::{MountKind, enclosing_mount};

/// Where a managed workspace is.
pub const FIXED_WORKSPACE: &str = "/workspace/repo";
/// Where the private home is if it cannot take the place of the user's own.
pub const FIXED_HOME: &str = "/workspace/home";

/// The directories of a home that many programs keep files in.
const COMMON_DIRECTORIES: &[&str] = &[".cache", ".config", ".local/share", ".local/state"];
/// The directories of a home that tools install into. `*` stands for any name.
const INSTALL_DIRECTORIES: &[&str] = &[
    "bin",
    "go/bin",
    ".bun/bin",
    ".cargo/bin",
    ".deno/bin",
    ".local/bin",
    ".local/lib/*/site-packages",
    ".local/share/uv/python",
    ".local/share/uv/tools",
];
/// An install directory with more entries than this is mounted whole, and so is read-only.
const MAX_INSTALLED: usize = 512;

pub(super) fn apply(
    inputs: &PlanInputs,
    rules: &[PathRule],
    defaults: &DefaultGrants,
    candidates: &mut Candidates,
) {
    let Some(fixed) = inputs.fixed_paths else { return };
    let requested: Vec<&Path> =
        rules.iter().filter(|rule| rule.required).map(PathRule::path).collect();
    if fixed.includes_workspace {
        move_to(&inputs.real_workspace, FIXED_WORKSPACE.as_ref(), &requested, candidates);
    }
    let Some(private) = &inputs.real_private_home else { return };
    let user_home = inputs
        .user_home
        .as_deref()
        .filter(|home| home.is_dir() && home.parent().is_some() && home.to_str().is_some());
    let replaced = user_home.and_then(|path| {
        let home = HomeReplacement { path, private, inputs, fixed, requested: &requested };
        home.apply_to(candidates.clone(), defaults)
    });
    match replaced {
        Some(replaced) => *candidates = replaced,
        None => move_to(private, FIXED_HOME.as_ref(), &requested, candidates),
    }
}

/// Leaves `directory` where it is if the sandbox needs what the host has at `fixed`.
fn move_to(directory: &Path, fixed: &Path, requested: &[&Path], candidates: &mut Candidates) {
    if !candidates.below(fixed).is_empty() || requested.iter().any(|path| fixed.starts_with(path)) {
        return;
    }
    candidates.move_directory(directory, fixed, MountKind::Writable);
    candidates.set(directory, MountKind::Symlink(fixed.into()));
    if let Some(parent) = fixed.parent() {
        candidates.set(parent, MountKind::HiddenDirectory);
    }
}

/// Puts the private home in place of the user's, and mounts what is allowed of the user's into it.
struct HomeReplacement<'a> {
    /// The real path of the user's home.
    path: &'a Path,
    /// The real path of the private home.
    private: &'a Path,
    inputs: &'a PlanInputs<'a>,
    fixed: &'a FixedPaths,
    requested: &'a [&'a Path],
}

impl HomeReplacement<'_> {
    /// Returns `None` if the user's home has to stay in place. That is so if:
    ///
    /// - the workspace is directly in it, where a write beside the workspace could not be refused;
    /// - it contains a temporary directory of the sandbox's;
    /// - a mount would cover a directory that the session must write, or a part of the agent's state;
    /// - the session has files of its own where a path of the policy must go.
    fn apply_to(&self, mut candidates: Candidates, defaults: &DefaultGrants) -> Option<Candidates> {
        if !self.fixed.includes_workspace && self.inputs.real_workspace.parent() == Some(self.path)
        {
            return None;
        }
        for (path, kind) in candidates.below(self.path) {
            match kind {
                // The private home hides these anyway.
                MountKind::HiddenDirectory | MountKind::HiddenFile => candidates.remove(&path),
                MountKind::PrivateTmp | MountKind::Tmpfs => return None,
                _ => {}
            }
        }
        candidates.move_directory(self.private, self.path, MountKind::PrivateHome);
        candidates.set(self.private, MountKind::Symlink(self.path.into()));
        self.add_default_grants(&mut candidates, defaults);
        self.add_workspace_parent(&mut candidates);

        let mounts = candidates.clone().into_mounts();
        let home = enclosing_mount(&mounts, self.path)?;
        for (relative, mount) in mount_points::mounts_in_home(&mounts, home) {
            let is_requested = self.requested.iter().any(|path| path.starts_with(mount.path()));
            let is_link = matches!(mount.kind, MountKind::Symlink(_));
            let mut agent_directories = self.fixed.agent_directories.iter();
            let is_agents_state =
                agent_directories.any(|directory| relative.starts_with(directory));
            if self.covers_session_directory(relative)
                || (is_requested && !is_link && is_agents_state)
            {
                return None;
            }
            // A file that the policy names goes over the session's copy of it. In any other case, what
            // the session has put at that path comes first.
            let replaces_copy = is_requested
                && mount.path().is_file()
                && mount_points::has_file(self.private, relative);
            if !replaces_copy && !mount_points::is_free(self.private, relative, mount) {
                if is_requested && !is_link {
                    return None;
                }
                for (path, _) in candidates.below(mount.path()) {
                    candidates.remove(&path);
                }
            }
        }
        Some(candidates)
    }

    fn add_default_grants(&self, candidates: &mut Candidates, defaults: &DefaultGrants) {
        let is_in_home = |path: &&PathBuf| path.starts_with(self.path) && *path != self.path;
        for directory in defaults.split_directories.iter().filter(is_in_home) {
            if !self.must_be_writable(directory) {
                candidates.add(directory, MountKind::HiddenDirectory);
            }
        }
        // What is shared from these two is named by its real path, and the session needs its own of both.
        let not_needed = [".cache", ".config"].map(|name| self.path.join(name));
        for link in
            defaults.links.iter().filter(is_in_home).filter(|link| !not_needed.contains(link))
        {
            candidates.add_link(link);
        }
        for (path, kind) in candidates.below(self.path) {
            if kind == MountKind::ReadOnly && !self.requested.contains(&path.as_path()) {
                self.split_if_it_must_be_writable(&path, candidates);
            }
        }
    }

    /// Mounts the entries of `directory` one by one, so that the session can add its own.
    fn split_if_it_must_be_writable(&self, directory: &Path, candidates: &mut Candidates) {
        if !self.must_be_writable(directory) {
            return;
        }
        let Ok(entries) = directory.read_dir() else { return };
        let entries: Vec<_> = entries.flatten().take(MAX_INSTALLED + 1).collect();
        if entries.len() > MAX_INSTALLED {
            return;
        }
        candidates.remove(directory);
        for entry in entries {
            let path = entry.path();
            if path.is_symlink() {
                candidates.add_link(&path);
            } else if entry.file_name() != ".lock" && entry.file_name() != ".temp" {
                // Those two are uv's, and it must be able to write them.
                candidates.add(&path, MountKind::ReadOnly);
                self.split_if_it_must_be_writable(&path, candidates);
            }
        }
    }

    /// Makes the parent of a workspace in the user's home read-only. Otherwise a write next to the
    /// workspace would seem to work, but would go to the private home.
    fn add_workspace_parent(&self, candidates: &mut Candidates) {
        if !self.fixed.includes_workspace
            && let Some(parent) = self.inputs.real_workspace.parent()
            && parent.starts_with(self.path)
            && !self.must_be_writable(parent)
        {
            candidates.add(parent, MountKind::HiddenDirectory);
        }
    }

    /// Whether this directory of the user's home is or contains one that the session writes to.
    fn must_be_writable(&self, directory: &Path) -> bool {
        let Ok(relative) = directory.strip_prefix(self.path) else { return false };
        let leads_to = |pattern: &&str| {
            let mut expected = Path::new(pattern).iter();
            relative
                .iter()
                .all(|name| expected.next().is_some_and(|next| next == name || next == "*"))
        };
        self.covers_session_directory(relative) || INSTALL_DIRECTORIES.iter().any(leads_to)
    }

    /// Whether it is, or is a parent of, a directory in which the agent or other programs keep their files.
    fn covers_session_directory(&self, relative: &Path) -> bool {
        let agents = self.fixed.agent_directories.iter().map(PathBuf::as_path);
        agents.chain(COMMON_DIRECTORIES.iter().map(Path::new)).any(|own| own.starts_with(relative))
    }
}
