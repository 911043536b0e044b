//! Decides which entries are made as hard links to others, and makes them.

use std::collections::BTreeMap;

use rustix::fs::AtFlags;

use super::Site;
use crate::chunks::Reader;
use crate::disk::Mount;
use crate::format::Malformed;
use crate::format::directory::{Entry, Node};
use crate::format::tree::{LinkName, LinkTable};
use crate::{Result, Tree, threads};

/// An entry of one of the sites.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub site: usize,
    pub place: usize,
    pub position: usize,
}

impl Spot {
    pub fn entry<'a>(self, sites: &[Site<'a>]) -> &'a Entry {
        sites[self.site].plan.entry(self.place, self.position)
    }
}

/// Maps each link to an entry that is written in full.
pub struct Links(BTreeMap<Spot, Spot>);

pub fn read(reader: &mut Reader, tree: &Tree, sites: &[Site]) -> Result<Links> {
    let mount = |site: &Site| match Mount::of(site.staged, c"") {
        Ok((mount, _)) => Ok(mount),
        Err(error) => Err(site.staged.error("read", b"", error)),
    };
    let mounts = sites.iter().map(mount).collect::<Result<Vec<_>>>()?;
    let within = sites.iter().filter_map(|site| tree.root(&site.root.name)).map(|root| &root.links);
    let mut links = BTreeMap::new();
    // Links between roots come first, since their names are the originals of those within a root.
    for table in [&tree.shared_links].into_iter().chain(within) {
        let table =
            LinkTable::decode(&reader.blob(table)?).map_err(|fault| reader.damaged(fault))?;
        for group in table.0 {
            let spots = group.iter().filter_map(|name| find(sites, name).transpose());
            let spots =
                spots.collect::<Result<Vec<_>, _>>().map_err(|fault| reader.damaged(fault))?;
            let Some((first, others)) = spots.split_first() else { continue };
            let original = links.get(first).copied().unwrap_or(*first);
            // Names differ if the file changed under the capture, and no link crosses mounts.
            let can_link = |spot: &&Spot| {
                mounts[spot.site] == mounts[original.site]
                    && spot.entry(sites).node == original.entry(sites).node
            };
            links.extend(others.iter().filter(can_link).map(|spot| (*spot, original)));
        }
    }
    if links.values().any(|original| links.contains_key(original)) {
        return Err(reader.damaged(Malformed::Damaged("hard links overlap")));
    }
    Ok(Links(links))
}

/// `None` if the name is in a root that is not being restored.
fn find(sites: &[Site], name: &LinkName) -> Result<Option<Spot>, Malformed> {
    let Some(site) = sites.iter().position(|site| site.root.name == name.root) else {
        return Ok(None);
    };
    let spot =
        sites[site].plan.find(&name.path).map(|(place, position)| Spot { site, place, position });
    let spot = spot.filter(|spot| !matches!(spot.entry(sites).node, Node::Directory { .. }));
    spot.map(Some).ok_or(Malformed::Damaged("a hard link names no file"))
}

impl Links {
    pub fn contains(&self, spot: &Spot) -> bool {
        self.0.contains_key(spot)
    }

    pub fn create(&self, sites: &[Site]) -> Result<()> {
        let parent = |spot: &Spot| {
            sites[spot.site].staged.reach(&sites[spot.site].plan.places.path(spot.place))
        };
        let links: Vec<_> = self.0.iter().collect();
        threads::map(&links, |&(link, original)| {
            let (from, to) = (&original.entry(sites).name, &link.entry(sites).name);
            let create =
                || rustix::fs::linkat(parent(original)?, from, parent(link)?, to, AtFlags::empty());
            let Site { staged, plan, .. } = sites[link.site];
            create().map_err(|error| {
                staged.error("link", &plan.places.entry_path(link.place, to), error)
            })
        })
        .map(drop)
    }
}
