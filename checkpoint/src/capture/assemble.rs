//! Builds the Merkle tree of scanned roots, writing only the listings that changed.

use std::collections::HashMap;
use std::sync::Arc;

use super::Source;
use super::scan::{Item, Known, Scan, Scanned};
use crate::chunks::{Packer, Writer};
use crate::disk::{Inode, Places};
use crate::format::Limit;
use crate::format::directory::{Directory, Entry, Node};
use crate::format::pack::{Blob, Class};
use crate::format::tree::{LinkName, LinkTable, MAX_SKIPPED_BYTES, StoredRoot};
use crate::stat_cache::{SeenDirectory, SeenRoot};
use crate::{Result, Tree};

/// A name of a file that has several.
struct Link {
    inode: Inode,
    root: usize,
    place: usize,
    entry: Arc<Entry>,
}

pub struct Assembly<'a> {
    writer: Writer<'a>,
    tree: Tree,
    /// For each root of the tree.
    places: Vec<Places>,
    links: Vec<Link>,
    entries: usize,
    listing_bytes: usize,
    skipped_bytes: u64,
}

impl<'a> Assembly<'a> {
    pub fn new(packer: &'a Packer) -> Self {
        Self {
            writer: Writer::new(packer, Class::Listing),
            tree: Tree::default(),
            places: Vec::new(),
            links: Vec::new(),
            entries: 0,
            listing_bytes: 0,
            skipped_bytes: 0,
        }
    }

    /// Adds a root whose files have been read, and returns what the cache should remember of it.
    pub fn add(&mut self, source: &Source, scan: Scan) -> Result<SeenRoot> {
        let mut seen = SeenRoot::with_capacity(scan.directories.len());
        let mut listings = HashMap::new();
        for (place, scanned) in scan.directories.into_iter().enumerate().rev() {
            let Some(scanned) = scanned else { continue };
            for name in &scanned.skipped {
                self.skip(source.top.full_path(&scan.places.entry_path(place, name)));
            }
            let inode = scanned.inode;
            let directory = self.directory(source, place, scanned, &mut listings)?;
            self.entries += directory.stamps.len();
            self.listing_bytes += directory.listing.size() as usize;
            listings.insert(place, directory.listing.clone());
            seen.insert(inode, directory);
        }
        Limit::ENTRIES.check(self.entries)?;
        Limit::LISTINGS.check(self.listing_bytes)?;
        let listing = listings.remove(&0).unwrap_or_default();
        self.tree.roots.push(StoredRoot {
            name: source.root.name.clone(),
            listing,
            links: Blob::default(),
        });
        self.places.push(scan.places);
        Ok(seen)
    }

    pub fn finish(mut self) -> Result<Tree> {
        let mut within: Vec<_> = self.places.iter().map(|_| LinkTable::default()).collect();
        let mut shared = LinkTable::default();
        self.links.sort_unstable_by_key(|link| (link.inode, link.root));
        for file in self.links.chunk_by(|a, b| a.inode == b.inode).filter(|file| file.len() > 1) {
            let mut firsts = Vec::new();
            for links in file.chunk_by(|a, b| a.root == b.root) {
                let mut names: Vec<_> = links.iter().map(|link| self.name(link)).collect();
                names.sort_unstable();
                firsts.push(names[0].clone());
                if names.len() > 1 {
                    within[links[0].root].0.push(names);
                }
            }
            if firsts.len() > 1 {
                shared.0.push(firsts);
            }
        }
        for (root, table) in self.tree.roots.iter_mut().zip(within) {
            root.links = self.writer.blob(&table.encode())?;
        }
        self.tree.shared_links = self.writer.blob(&shared.encode())?;
        self.tree.skipped.sort_unstable();
        self.writer.finish().map(|()| self.tree)
    }

    fn directory(
        &mut self,
        source: &Source,
        place: usize,
        scanned: Scanned,
        listings: &mut HashMap<usize, Blob>,
    ) -> Result<Arc<SeenDirectory>> {
        let Scanned { inode, trusted, attributes, items, left_out, .. } = scanned;
        let count = items.len();
        let (mut entries, mut stamps) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for item in items {
            match item {
                Item::Known(known) => {
                    self.count(place, &known);
                    entries.push(known.entry);
                    stamps.push(known.trusted);
                }
                Item::Directory { name, place } => {
                    if let Some(listing) = listings.remove(&place) {
                        entries.push(Arc::new(Entry { name, node: Node::Directory { listing } }));
                        stamps.push(None);
                    }
                }
                Item::Unread { .. } | Item::Vanished => {}
            }
        }
        // An entry also vanishes when an ancestor is renamed, which leaves this stamp as it was.
        let stamp = trusted.filter(|_| entries.len() == count);
        let directory = Directory { attributes, entries };
        let unchanged = source.seen.get(&inode).filter(|seen| {
            seen.directory == directory
                && seen.listing.0.iter().all(|chunk| source.packer.holds(chunk))
        });
        let listing = match unchanged {
            Some(seen)
                if (seen.stamp, &seen.stamps, &seen.left_out) == (stamp, &stamps, &left_out) =>
            {
                return Ok(seen.clone());
            }
            Some(seen) => seen.listing.clone(),
            None => self.writer.blob(&directory.encode())?,
        };
        Ok(Arc::new(SeenDirectory { stamp, directory, stamps, left_out, listing }))
    }

    fn count(&mut self, place: usize, known: &Known) {
        self.tree.files += 1;
        if let Node::File { size, .. } = known.entry.node {
            self.tree.bytes = self.tree.bytes.saturating_add(size);
        }
        if let Some(inode) = known.shared {
            self.links.push(Link {
                inode,
                root: self.places.len(),
                place,
                entry: known.entry.clone(),
            });
        }
    }

    fn skip(&mut self, path: std::path::PathBuf) {
        self.tree.skipped_count += 1;
        self.skipped_bytes += path.as_os_str().len() as u64;
        if self.skipped_bytes <= MAX_SKIPPED_BYTES {
            self.tree.skipped.push(path);
        }
    }

    fn name(&self, link: &Link) -> LinkName {
        let path = self.places[link.root].entry_path(link.place, &link.entry.name);
        LinkName { root: self.tree.roots[link.root].name.clone(), path }
    }
}
