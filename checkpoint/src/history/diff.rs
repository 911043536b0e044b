//! Lists what differs between two checkpoints.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tokio::sync::mpsc::Sender;

use crate::format::directory::Node;
use crate::threads::blocking;
use crate::walk::{Item, Pair, Walk};
use crate::{CheckpointId, History, Result};

/// One path that differs between two checkpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Relative to the root, which is itself `.`.
    pub path: PathBuf,
    /// How it differs.
    pub kind: ChangeKind,
    /// Whether it is a directory, or was one if it was removed.
    pub is_directory: bool,
    /// Its size, or the size it had if it was removed. 0 for all but regular files.
    pub size: u64,
}

/// How a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is only in the second checkpoint.
    Added,
    /// It is only in the first checkpoint.
    Removed,
    /// Its contents, link target or type differ.
    Modified,
    /// Only its mode, time or extended attributes differ. A directory's time does not count.
    Metadata,
}

impl History {
    /// Sends every change to `root` between two checkpoints, sorted by name, each directory
    /// before what is in it. Ends early and without an error if the receiver is dropped.
    pub async fn diff(
        &self,
        from: &CheckpointId,
        to: &CheckpointId,
        root: &str,
        changes: Sender<Change>,
    ) -> Result<()> {
        let mut walk =
            Walk::new(Some(&self.root(from, root)?.listing), &self.root(to, root)?.listing);
        let mut reader = self.reader().await?;
        blocking(move || {
            while !changes.is_closed()
                && let Some(pair) = walk.next(&mut reader)?
            {
                if let Some(change) = Change::at(walk.path(), pair) {
                    changes.blocking_send(change).ok();
                }
            }
            Ok(())
        })
        .await
    }
}

impl Change {
    fn at(path: &[u8], [old, new]: Pair) -> Option<Self> {
        let kind = match (&old, &new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            (Some(old), Some(new)) => compare(old, new)?,
        };
        let item = new.or(old)?;
        Some(Self {
            path: OsStr::from_bytes(if path.is_empty() { b"." } else { path }).into(),
            kind,
            is_directory: item.directory.is_some(),
            size: item.entry.node.size(),
        })
    }
}

fn compare(old: &Item, new: &Item) -> Option<ChangeKind> {
    if let (Some(old), Some(new)) = (&old.directory, &new.directory) {
        return (old.mode != new.mode || old.xattrs != new.xattrs).then_some(ChangeKind::Metadata);
    }
    let (old, new) = (&old.entry.node, &new.entry.node);
    let holds_the_same = match (old, new) {
        (Node::File { size: a, .. }, Node::File { size: b, .. }) => {
            a == b && old.extents() == new.extents()
        }
        (Node::Symlink { target: a, .. }, Node::Symlink { target: b, .. }) => a == b,
        (Node::Fifo { .. }, Node::Fifo { .. }) => true,
        _ => false,
    };
    Some(if holds_the_same { ChangeKind::Metadata } else { ChangeKind::Modified })
}
