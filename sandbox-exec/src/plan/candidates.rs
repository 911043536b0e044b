//! The mounts that a sandbox may need, while they are being worked out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::confine::mounts::{Mount, MountKind, enclosing_mount, rebase};

/// What the sandbox should see at each path.
#[derive(Clone, Default)]
pub(super) struct Candidates {
    /// It is ordered by path, so parents come first.
    kinds: BTreeMap<PathBuf, MountKind>,
    /// The host's path for each mount that shows something from elsewhere.
    sources: BTreeMap<PathBuf, PathBuf>,
}

impl Candidates {
    /// Adds a mount, in place of any that is at this path.
    pub(super) fn set(&mut self, path: impl Into<PathBuf>, kind: MountKind) {
        self.kinds.insert(path.into(), kind);
    }

    /// Adds a mount unless there is one at this path, and returns the one that is there now.
    pub(super) fn add(&mut self, path: impl Into<PathBuf>, kind: MountKind) -> &MountKind {
        self.kinds.entry(path.into()).or_insert(kind)
    }

    /// Adds a copy of the host's symbolic link.
    pub(super) fn add_link(&mut self, link: &Path) {
        if let Ok(target) = link.read_link() {
            self.add(link, MountKind::Symlink(target.into()));
        }
    }

    /// The mounts at and below `directory`, parents first.
    pub(super) fn below(&self, directory: &Path) -> Vec<(PathBuf, MountKind)> {
        let from_there = self.kinds.range(directory.to_owned()..);
        let below = from_there.take_while(|(path, _)| path.starts_with(directory));
        below.map(|(path, kind)| (path.clone(), kind.clone())).collect()
    }

    pub(super) fn remove(&mut self, path: &Path) {
        self.kinds.remove(path);
    }

    /// Shows the host's directory `from` at `to` instead, with the mounts in it.
    pub(super) fn move_directory(&mut self, from: &Path, to: &Path, kind: MountKind) {
        for (path, inner_kind) in self.below(from) {
            self.kinds.remove(&path);
            if let Some(moved) = rebase(&path, from, to) {
                self.kinds.insert(moved.clone(), inner_kind);
                self.sources.insert(moved, path);
            }
        }
        self.kinds.insert(to.into(), kind);
        self.sources.insert(to.into(), from.into());
    }

    /// Leaves out each candidate that would change nothing, given the mount that encloses it.
    pub(super) fn into_mounts(mut self) -> Vec<Mount> {
        let mut mounts: Vec<Mount> = Vec::new();
        for (path, kind) in self.kinds {
            let enclosing = enclosing_mount(&mounts, &path);
            let is_in = |kind| enclosing.is_some_and(|mount| mount.kind == kind);
            let is_in_writable = is_in(MountKind::Writable);
            let is_in_home = is_in(MountKind::PrivateHome);
            let is_hidden = enclosing.is_some_and(|mount| mount.kind.hides_host_files());
            let is_needed = match kind {
                MountKind::Writable => !is_in_writable,
                MountKind::ReadOnly | MountKind::Symlink(_) => is_hidden,
                MountKind::Protected | MountKind::Pinned => is_in_writable,
                MountKind::HiddenDirectory => !is_hidden || is_in_home,
                MountKind::HiddenFile | MountKind::OwnedCopy => !is_hidden,
                MountKind::PrivateTmp
                | MountKind::PrivateHome
                | MountKind::Tmpfs
                | MountKind::Devpts => true,
            };
            if !is_needed {
                continue;
            }
            // In a temporary directory, the parents of a mount point are made read-only. Otherwise a
            // write next to the mount would seem to work, and then be lost with that directory.
            if let Some(temporary) =
                enclosing.filter(|mount| mount.kind.is_private_directory() && !is_in_home)
                && let Some(outermost_parent) = path
                    .ancestors()
                    .skip(1)
                    .find(|parent| parent.parent() == Some(temporary.path()))
            {
                let kind = MountKind::HiddenDirectory;
                mounts.push(Mount {
                    path: outermost_parent.into(),
                    kind,
                    source: None,
                    needs_mount_point: true,
                });
            }
            let is_new_at_top = kind == MountKind::HiddenDirectory
                && path.parent() == Some(Path::new("/"))
                && !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            let needs_mount_point = (is_hidden && !is_in_home) || is_new_at_top;
            let source = self.sources.remove(&path).map(Into::into);
            mounts.push(Mount { path: path.into(), kind, source, needs_mount_point });
        }
        mounts
    }
}
