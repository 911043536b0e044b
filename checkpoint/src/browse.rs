//! Reads single directories and files of a checkpoint, without restoring it.

use std::ffi::{CString, OsStr};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::Result;
use crate::chunks::Reader;
use crate::format::directory::{Directory, Entry, Extent, Node, Time};
use crate::format::pack::{Blob, MAX_CHUNK};
use crate::threads::lock;

const S_IFIFO: u32 = 0o010_000;
const S_IFDIR: u32 = 0o040_000;
const S_IFREG: u32 = 0o100_000;
const S_IFLNK: u32 = 0o120_000;

/// A file, link or directory in a checkpoint. Clones are cheap.
///
/// [`Self::child`] and [`Self::read_at`] block on the store, so call them off the async runtime.
#[derive(Clone)]
pub struct StoredFile {
    reader: Arc<Mutex<Reader>>,
    entry: Arc<Entry>,
    directory: Option<Arc<Directory>>,
}

impl StoredFile {
    pub(crate) fn top(reader: Reader, listing: Blob) -> Result<Self> {
        let entry = Entry { name: c"".into(), node: Node::Directory { listing } };
        Self::load(Arc::new(Mutex::new(reader)), Arc::new(entry))
    }

    fn load(reader: Arc<Mutex<Reader>>, entry: Arc<Entry>) -> Result<Self> {
        let directory = match &entry.node {
            Node::Directory { listing } => Some(Arc::new(lock(&reader).directory(listing)?)),
            _ => None,
        };
        Ok(Self { reader, entry, directory })
    }

    /// Its type and permission bits, as `stat` gives them.
    pub fn mode(&self) -> u32 {
        self.attributes().0
    }

    /// When it was last modified, in seconds and nanoseconds since 1970.
    pub fn modified(&self) -> (i64, u32) {
        let Time { seconds, nanoseconds } = self.attributes().1;
        (seconds, nanoseconds)
    }

    /// The size of a regular file, and otherwise 0.
    pub fn size(&self) -> u64 {
        self.entry.node.size()
    }

    /// What a symbolic link holds.
    pub fn link_target(&self) -> Option<&Path> {
        let Node::Symlink { target, .. } = &self.entry.node else { return None };
        Some(OsStr::from_bytes(target.as_bytes()).as_ref())
    }

    /// The names in a directory, sorted.
    pub fn names(&self) -> impl Iterator<Item = &OsStr> {
        let entries = self.directory.iter().flat_map(|directory| &directory.entries);
        entries.map(|entry| OsStr::from_bytes(entry.name.as_bytes()))
    }

    /// The entry of a directory that has this name.
    pub fn child(&self, name: &OsStr) -> Result<Option<Self>> {
        let find = || {
            let directory = self.directory.as_ref()?;
            directory.entries.get(directory.position(&CString::new(name.as_bytes()).ok()?)?)
        };
        find().map(|entry| Self::load(self.reader.clone(), entry.clone())).transpose()
    }

    /// At most 256 KiB of a regular file, from `offset` on. Empty only at its end.
    pub fn read_at(&self, offset: u64) -> Result<Bytes> {
        let extents = self.entry.node.extents();
        let is_before = |it: &Extent| it.offset + u64::from(it.chunk.length) <= offset;
        match extents.get(extents.partition_point(is_before)) {
            Some(extent) if extent.offset <= offset => {
                let chunk = lock(&self.reader).chunk(&extent.chunk)?;
                Ok(chunk.slice((offset - extent.offset) as usize..))
            }
            next => {
                let hole = next.map_or(self.size(), |next| next.offset).saturating_sub(offset);
                Ok(vec![0; hole.min(MAX_CHUNK as u64) as usize].into())
            }
        }
    }

    fn attributes(&self) -> (u32, Time) {
        match (&self.entry.node, self.directory.as_deref()) {
            (_, Some(Directory { attributes, .. })) => {
                (S_IFDIR | attributes.mode, attributes.modified)
            }
            (Node::File { attributes, .. }, _) => (S_IFREG | attributes.mode, attributes.modified),
            (Node::Fifo { attributes }, _) => (S_IFIFO | attributes.mode, attributes.modified),
            (Node::Symlink { modified, .. }, _) => (S_IFLNK | 0o777, *modified),
            (Node::Directory { .. }, None) => unreachable!("`load` reads a directory's listing"),
        }
    }
}

impl fmt::Debug for StoredFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("StoredFile").field(&self.entry.name).finish()
    }
}
