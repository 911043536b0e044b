//! Gives a staged tree to the user who is to work in it, while nobody else can reach it.

use rustix::fs::{AtFlags, Gid, Mode, Uid, chmodat, chownat};

use super::Site;
use crate::disk::Top;
use crate::format::directory::Node;
use crate::{Result, threads};

/// A change of owner clears these.
const SET_ID_BITS: u32 = 0o6000;

pub(super) fn hand_over(site: &Site, target: &Top) -> Result<()> {
    let Site { root, plan, staged } = site;
    let Some((user, group)) = root.owner else { return Ok(()) };
    let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
    let give_entries = |path: &[u8], place: usize| {
        let parent = staged.reach(path)?;
        for entry in &plan.directories[place].directory.entries {
            chownat(&parent, &entry.name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
            if let Node::File { attributes, .. } = &entry.node
                && attributes.mode & SET_ID_BITS != 0
            {
                chmodat(
                    &parent,
                    &entry.name,
                    Mode::from_raw_mode(attributes.mode),
                    AtFlags::empty(),
                )?;
            }
        }
        rustix::io::Result::Ok(())
    };
    let places: Vec<usize> = (0..plan.places.count()).collect();
    threads::map(&places, |&place| {
        let path = plan.places.path(place);
        give_entries(&path, place).map_err(|error| staged.error("give away", &path, error))
    })?;
    chownat(target, c"", user, group, AtFlags::EMPTY_PATH)
        .map_err(|error| target.error("give away", b"", error))
}
