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
use crate::watch::{Subtree, Totals, Visited};
use crate::{Result, Tree};

/// A name of a file that has several.
struct Link {
    inode: Inode,
    root: usize,
    place: usize,
    entry: Arc<Entry>,
}

/// What the cache should remember of a root.
pub struct Added {
    /// Those that were scanned.
    pub directories: SeenRoot,
    /// The same for the root's watch, if it has one.
    pub visited: Vec<(Inode, Visited)>,
    pub entries: usize,
}

pub struct Assembly<'a> {
    writer: Writer<'a>,
    tree: Tree,
    /// For each root of the tree.
    places: Vec<Places>,
    links: Vec<Link>,
    totals: Totals,
    skipped_bytes: u64,
}

impl<'a> Assembly<'a> {
    pub fn new(packer: &'a Packer) -> Self {
        Self {
            writer: Writer::new(packer, Class::Listing),
            tree: Tree::default(),
            places: Vec::new(),
            links: Vec::new(),
            totals: Totals::default(),
            skipped_bytes: 0,
        }
    }

    /// Adds a root whose files have been read.
    pub fn add(&mut self, source: &Source, mut scan: Scan) -> Result<Added> {
        let mut directories = SeenRoot::with_capacity(scan.directories.len());
        let (mut subtrees, mut visited) = (HashMap::new(), Vec::new());
        while let Some(scanned) = scan.directories.pop() {
            let (Some(scanned), place) = (scanned, scan.directories.len()) else { continue };
            for name in &scanned.skipped {
                self.skip(source.top.full_path(&scan.places.entry_path(place, name)));
            }
            let (inode, is_covered) = (scanned.inode, scanned.is_covered);
            let is_restless = source.watch.is_some() && is_restless(&scanned);
            let (directory, mut totals) = self.directory(source, place, scanned, &mut subtrees)?;
            totals.entries += directory.stamps.len();
            totals.listing_bytes += directory.listing.size() as usize;
            let subtree = Subtree { listing: directory.listing.clone(), totals };
            if source.watch.is_some() {
                let parent = scan.directories.get(scan.places.parent(place));
                let parent = parent.and_then(|parent| Some(parent.as_ref()?.inode));
                let is_restless = is_restless || directory.stamp.is_none();
                visited.push((
                    inode,
                    Visited { parent, subtree: subtree.clone(), is_covered, is_restless },
                ));
            }
            subtrees.insert(place, subtree);
            directories.insert(inode, directory);
        }
        let Subtree { listing, totals } = subtrees.remove(&0).unwrap_or_default();
        self.totals += totals;
        Limit::ENTRIES.check(self.totals.entries)?;
        Limit::LISTINGS.check(self.totals.listing_bytes)?;
        self.tree.roots.push(StoredRoot {
            name: source.root.name.clone(),
            listing,
            links: Blob::default(),
        });
        self.places.push(scan.places);
        Ok(Added { directories, visited, entries: totals.entries })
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
        (self.tree.files, self.tree.bytes) = (self.totals.files, self.totals.bytes);
        self.writer.finish().map(|()| self.tree)
    }

    fn directory(
        &mut self,
        source: &Source,
        place: usize,
        scanned: Scanned,
        subtrees: &mut HashMap<usize, Subtree>,
    ) -> Result<(Arc<SeenDirectory>, Totals)> {
        let Scanned { inode, trusted, attributes, items, left_out, .. } = scanned;
        let count = items.len();
        let (mut entries, mut stamps) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut totals = Totals::default();
        for item in items {
            let (name, subtree) = match item {
                Item::Known(known) => {
                    totals += self.count(place, &known);
                    entries.push(known.entry);
                    stamps.push(known.trusted);
                    continue;
                }
                Item::Directory { name, place } => (name, subtrees.remove(&place)),
                Item::Unchanged { name, subtree } => (name, Some(subtree)),
                Item::Unread { .. } | Item::Vanished => continue,
            };
            if let Some(Subtree { listing, totals: below }) = subtree {
                totals += below;
                entries.push(Arc::new(Entry { name, node: Node::Directory { listing } }));
                stamps.push(None);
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
                return Ok((seen.clone(), totals));
            }
            Some(seen) => seen.listing.clone(),
            None => self.writer.blob(&directory.encode())?,
        };
        Ok((Arc::new(SeenDirectory { stamp, directory, stamps, left_out, listing }), totals))
    }

    fn count(&mut self, place: usize, known: &Known) -> Totals {
        if let Some(inode) = known.shared {
            self.links.push(Link {
                inode,
                root: self.places.len(),
                place,
                entry: known.entry.clone(),
            });
        }
        Totals { files: 1, bytes: known.entry.node.size(), ..Totals::default() }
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

/// Whether the next capture must visit the directory even without an event: for a stamp that is
/// not trusted, a FIFO, which has no watch, or what goes into the tables of the whole tree.
fn is_restless(scanned: &Scanned) -> bool {
    let needs_a_look = |item: &Item| {
        matches!(item, Item::Known(known) if known.trusted.is_none()
            || known.shared.is_some()
            || matches!(known.entry.node, Node::Fifo { .. }))
    };
    !scanned.skipped.is_empty() || scanned.items.iter().any(needs_a_look)
}
