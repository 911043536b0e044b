//! Reads the listings of the roots to restore, within limits that a forged tree cannot pass.

use std::collections::{HashMap, VecDeque};
use std::ffi::{CStr, CString};

use crate::chunks::Reader;
use crate::disk::{Places, STAGING};
use crate::format::directory::{Directory, Entry, Node, Spent};
use crate::format::ensure;
use crate::format::pack::Blob;
use crate::{Result, Root, Tree};

pub struct Plan {
    pub places: Places,
    /// By place.
    pub directories: Vec<Planned>,
}

pub struct Planned {
    pub directory: Directory,
    pub listing: Blob,
    /// The position among the entries and the place of each subdirectory, in order.
    subdirectories: Vec<(usize, usize)>,
}

impl Plan {
    pub fn entry(&self, place: usize, position: usize) -> &Entry {
        &self.directories[place].directory.entries[position]
    }

    /// The place of a subdirectory.
    pub fn subdirectory(&self, place: usize, name: &CStr) -> Option<usize> {
        let Planned { directory, subdirectories, .. } = &self.directories[place];
        let found = subdirectories
            .binary_search_by_key(&directory.position(name)?, |(position, _)| *position);
        found.ok().map(|found| subdirectories[found].1)
    }

    /// The place and position of the entry at a path.
    pub fn find(&self, path: &[u8]) -> Option<(usize, usize)> {
        let mut names = path.split(|byte| *byte == b'/').map(|name| CString::new(name).ok());
        let last = names.next_back()??;
        let place = names.try_fold(0, |place, name| self.subdirectory(place, &name?))?;
        Some((place, self.directories[place].directory.position(&last)?))
    }
}

pub fn read(reader: &mut Reader, tree: &Tree, roots: &[Root]) -> Result<Vec<Plan>> {
    let mut spent = Spent::default();
    let read =
        |root: &Root| read_root(reader, &tree.required_root(&root.name)?.listing, &mut spent);
    roots.iter().map(read).collect()
}

fn read_root(reader: &mut Reader, top: &Blob, spent: &mut Spent) -> Result<Plan> {
    let mut plan = Plan { places: Places::new(), directories: Vec::new() };
    let mut pending = VecDeque::from([top.clone()]);
    let mut first_places = HashMap::new();
    while let Some(listing) = pending.pop_front() {
        let place = plan.directories.len();
        // A listing that is named again shares its entries, so a forged tree costs little memory.
        let first = *first_places.entry(listing.clone()).or_insert(place);
        let directory = match plan.directories.get(first) {
            Some(earlier) => earlier.directory.clone(),
            None => reader.directory(&listing)?,
        };
        (spent.add(&directory, &listing))
            .and(ensure(place > 0 || directory.position(STAGING).is_none(), "a name is reserved"))
            .map_err(|fault| reader.damaged(fault))?;
        let mut subdirectories = Vec::new();
        for (position, entry) in directory.entries.iter().enumerate() {
            if let Node::Directory { listing } = &entry.node {
                subdirectories.push((position, plan.places.add(place, &entry.name)));
                pending.push_back(listing.clone());
            }
        }
        plan.directories.push(Planned { directory, listing, subdirectories });
    }
    Ok(plan)
}
