//! Writes one root of a checkpoint as a tar.

mod output;
mod pax;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc::Sender;

use crate::chunks::Reader;
use crate::format::directory::{Attributes, Entry, Extent, Node};
use crate::format::tree::{LinkTable, StoredRoot};
use crate::walk::{Item, Walk};
use crate::{Error, Progress, Result};
use output::Output;
use pax::{BLOCK, Header, Kind, Layout};

/// Ends early and without an error if the receiver is dropped.
pub fn export(
    mut reader: Reader,
    root: &StoredRoot,
    tar: &Sender<Bytes>,
    progress: &Progress,
) -> Result<()> {
    match write(&mut reader, root, tar, progress) {
        Err(Error::Aborted) if tar.is_closed() => Ok(()),
        outcome => outcome,
    }
}

fn write(
    reader: &mut Reader,
    root: &StoredRoot,
    tar: &Sender<Bytes>,
    progress: &Progress,
) -> Result<()> {
    // A first pass finds the total, and refuses a malformed tree before any of it is sent.
    let mut total = 0;
    members(reader, root, tar, |_, _, extents| {
        total += extents.iter().map(|extent| u64::from(extent.chunk.length)).sum::<u64>();
        Ok(())
    })?;
    progress.expect(total);

    let mut output = Output::new(tar, progress);
    members(reader, root, tar, |reader, header, extents| {
        output.bytes(reader, header.encode())?;
        let Kind::File(layout) = &header.kind else { return Ok(()) };
        let mut extents = extents.iter().peekable();
        for region in &layout.regions {
            let mut end = region.start;
            while let Some(Extent { offset, chunk }) = extents.next_if(|e| e.offset < region.end) {
                output.zeros(reader, offset - end)?;
                output.chunk(reader, *chunk)?;
                end = offset + u64::from(chunk.length);
            }
            output.zeros(reader, region.end.next_multiple_of(BLOCK) - end)?;
        }
        Ok(())
    })?;
    output.zeros(reader, 2 * BLOCK)?;
    output.flush(reader)
}

/// Visits each member of the archive, with the contents that follow its header.
fn members(
    reader: &mut Reader,
    root: &StoredRoot,
    tar: &Sender<Bytes>,
    mut visit: impl FnMut(&Reader, Header, &[Extent]) -> Result<()>,
) -> Result<()> {
    let table = LinkTable::decode(&reader.blob(&root.links)?);
    let mut links = Links::new(table.map_err(|fault| reader.damaged(fault))?);
    let mut walk = Walk::new(None, &root.listing);
    while let Some([_, Some(Item { entry, directory })]) = walk.next(reader)? {
        if tar.is_closed() {
            return Err(Error::Aborted);
        }
        let of_symlink;
        let (kind, attributes) = match (&entry.node, &directory) {
            (_, Some(attributes)) => (Kind::Directory, attributes),
            (Node::File { attributes, size, extents }, _) => {
                (Kind::File(Layout::new(*size, extents)), attributes)
            }
            (Node::Fifo { attributes }, _) => (Kind::Fifo, attributes),
            (Node::Symlink { modified, target }, _) => {
                of_symlink = Attributes { mode: 0o777, modified: *modified, xattrs: Vec::new() };
                (Kind::Symlink(target.as_bytes()), &of_symlink)
            }
            (Node::Directory { .. }, None) => continue,
        };
        let path = walk.path();
        match links.original(path, &entry).filter(|_| directory.is_none()) {
            Some(original) => {
                visit(reader, Header { path, kind: Kind::HardLink(original), attributes }, &[])?
            }
            None => visit(reader, Header { path, kind, attributes }, entry.node.extents())?,
        }
    }
    Ok(())
}

/// The first name that the walk met of each hard-linked file.
struct Links {
    groups: HashMap<Vec<u8>, usize>,
    originals: HashMap<usize, (Vec<u8>, Arc<Entry>)>,
}

impl Links {
    fn new(table: LinkTable) -> Self {
        let groups = table.0.into_iter().enumerate();
        let groups =
            groups.flat_map(|(group, names)| names.into_iter().map(move |name| (name.path, group)));
        Self { groups: groups.collect(), originals: HashMap::new() }
    }

    /// The earlier name that `path` is a link to.
    fn original(&mut self, path: &[u8], entry: &Arc<Entry>) -> Option<&[u8]> {
        let group = self.originals.entry(*self.groups.get(path)?);
        let (name, first) = group.or_insert_with(|| (path.to_vec(), entry.clone()));
        // Names differ if the file changed under the capture.
        (name != path && first.node == entry.node).then_some(name)
    }
}
