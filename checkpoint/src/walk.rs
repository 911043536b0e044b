//! Walks two stored trees side by side, depth first and by name, past all that they share.
//! Walking from nothing thus visits a whole tree.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::Result;
use crate::chunks::Reader;
use crate::format::directory::{Attributes, Directory, Entry, Node, Spent};
use crate::format::pack::Blob;

/// An entry as one of the trees has it.
pub struct Item {
    pub entry: Arc<Entry>,
    /// The attributes of a directory, which its entry lacks.
    pub directory: Option<Attributes>,
}

/// What the old and the new tree have at one path. They differ.
pub type Pair = [Option<Item>; 2];

pub struct Walk {
    /// The directories from the top down to the last pair.
    open: Vec<Level>,
    path: Vec<u8>,
    spent: [Spent; 2],
}

struct Level {
    /// The entries still to visit in each tree, last name first.
    entries: [Vec<Arc<Entry>>; 2],
    path_length: usize,
}

impl Walk {
    pub fn new(old: Option<&Blob>, new: &Blob) -> Self {
        let top = |listing: &Blob| {
            Arc::new(Entry { name: c"".into(), node: Node::Directory { listing: listing.clone() } })
        };
        let entries = [old.into_iter().map(top).collect(), vec![top(new)]];
        Self {
            open: vec![Level { entries, path_length: 0 }],
            path: Vec::new(),
            spent: Default::default(),
        }
    }

    /// The path of the last pair, which is empty for the top.
    pub fn path(&self) -> &[u8] {
        &self.path
    }

    pub fn next(&mut self, reader: &mut Reader) -> Result<Option<Pair>> {
        let Some(entries) = self.next_difference() else { return Ok(None) };
        let mut below = Level { entries: Default::default(), path_length: self.path.len() };
        let mut pair = Pair::default();
        for (side, entry) in entries.into_iter().enumerate() {
            let Some(entry) = entry else { continue };
            let mut directory = None;
            if let Node::Directory { listing } = &entry.node {
                let read = reader.directory(listing)?;
                self.spent[side].add(&read, listing).map_err(|fault| reader.damaged(fault))?;
                let Directory { attributes, mut entries } = read;
                entries.reverse();
                (directory, below.entries[side]) = (Some(attributes), entries);
            }
            pair[side] = Some(Item { entry, directory });
        }
        self.open.push(below);
        Ok(Some(pair))
    }

    fn next_difference(&mut self) -> Option<[Option<Arc<Entry>>; 2]> {
        loop {
            let Level { entries: [old, new], path_length } = self.open.last_mut()?;
            let order = match (old.last(), new.last()) {
                (Some(old), Some(new)) => old.name.cmp(&new.name),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (old, new) = (old.pop_if(|_| order.is_le()), new.pop_if(|_| order.is_ge()));
            match old.as_ref().or(new.as_ref()) {
                None => drop(self.open.pop()),
                Some(_) if old == new => {}
                Some(entry) => {
                    self.path.truncate(*path_length);
                    self.path.extend((*path_length > 0).then_some(b'/'));
                    self.path.extend(entry.name.as_bytes());
                    return Some([old, new]);
                }
            }
        }
    }
}
