//! Swaps a target's contents for the staged ones, by renames that are undone if one fails.
//!
//! An excluded path never moves, so no crash can leave it in the staging directory. The
//! directories above it stay too, and their other entries are swapped one by one.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::Site;
use super::stage::Stage;
use crate::disk::{self, Loans, Mount, Places, STAGING};
use crate::{Error, Result};

/// An entry of the target as it was found.
enum Found {
    Excluded,
    Directory { place: usize },
    Other,
}

/// The target's old contents.
struct Survey {
    places: Places,
    /// By place.
    entries: Vec<Vec<(CString, Found)>>,
    /// By place: whether an excluded path lies somewhere under the directory.
    stays: Vec<bool>,
}

/// The entry `name` of the directory at `place` leaves the target or enters it.
struct Move {
    place: usize,
    name: CString,
    is_leaving: bool,
}

pub struct Swap<'a> {
    stage: &'a Stage<'a>,
    places: Places,
    moves: Vec<Move>,
}

impl<'a> Swap<'a> {
    /// Works out the renames, and refuses if they would harm what no checkpoint holds.
    pub(super) fn prepare(site: &Site, stage: &'a Stage, loans: &Loans) -> Result<Self> {
        let Survey { places, entries, stays } = survey(site, stage, loans)?;
        let mut moves = Vec::new();
        // The directories that stay, each with its place in the plan if it has one.
        let mut pending = vec![(0, Some(0))];
        while let Some((place, planned)) = pending.pop() {
            let new = planned
                .iter()
                .flat_map(|planned| &site.plan.directories[*planned].directory.entries);
            let mut entering: BTreeSet<&CStr> = new.map(|entry| entry.name.as_c_str()).collect();
            for (name, found) in &entries[place] {
                let merges = match *found {
                    Found::Excluded => false,
                    Found::Directory { place } if stays[place] => {
                        let planned =
                            planned.and_then(|planned| site.plan.subdirectory(planned, name));
                        pending.push((place, planned));
                        planned.is_some()
                    }
                    Found::Directory { .. } | Found::Other => {
                        moves.push(Move { place, name: name.clone(), is_leaving: true });
                        continue;
                    }
                };
                if entering.remove(name.as_c_str()) && !merges {
                    return Err(Error::Conflict {
                        path: stage.target.full_path(&places.entry_path(place, name)),
                        reason: "it is or holds an excluded path, and the checkpoint has another entry there",
                    });
                }
            }
            moves.extend(entering.into_iter().map(|name| Move {
                place,
                name: name.into(),
                is_leaving: false,
            }));
        }
        Ok(Self { stage, places, moves })
    }

    /// Makes move `number`, or takes it back.
    fn rename(&self, number: usize, forwards: bool) -> rustix::io::Result<()> {
        let Move { place, name, is_leaving } = &self.moves[number];
        let path = self.places.path(*place);
        let inside = (self.stage.target.reach(&path)?, name.as_bytes().to_vec());
        let outside = match is_leaving {
            true => (self.stage.old.reach(b"")?, number.to_string().into_bytes()),
            false => (self.stage.new.reach(&path)?, name.as_bytes().to_vec()),
        };
        let (from, to) =
            if *is_leaving == forwards { (inside, outside) } else { (outside, inside) };
        match rustix::fs::renameat_with(&from.0, &from.1, &to.0, &to.1, RenameFlags::NOREPLACE) {
            // Some network file systems lack the flag.
            Err(Errno::INVAL) => rustix::fs::renameat(&from.0, &from.1, &to.0, &to.1),
            other => other,
        }
    }
}

pub fn perform(swaps: &[Swap]) -> Result<()> {
    let moves =
        swaps.iter().flat_map(|swap| (0..swap.moves.len()).map(move |number| (swap, number)));
    let moves: Vec<_> = moves.collect();
    for (done, &(swap, number)) in moves.iter().enumerate() {
        if let Err(error) = swap.rename(number, true) {
            for (swap, number) in moves[..done].iter().rev() {
                // Whatever can be put back is, and the first failure is the one to report.
                swap.rename(*number, false).ok();
            }
            let Move { place, name, .. } = &swap.moves[number];
            return Err(swap.stage.target.error(
                "replace",
                &swap.places.entry_path(*place, name),
                error,
            ));
        }
    }
    Ok(())
}

fn survey(site: &Site, stage: &Stage, loans: &Loans) -> Result<Survey> {
    let target = stage.target;
    let (mount, _) = Mount::of(target, c"").map_err(|error| target.error("read", b"", error))?;
    let (mut places, mut entries) = (Places::new(), Vec::<Vec<_>>::new());
    while entries.len() < places.count() {
        let (place, mut found) = (entries.len(), Vec::new());
        let path = places.path(place);
        let fail = |error| target.error("read", &path, error);
        let (directory, _) = loans.open(&path).map_err(fail)?;
        for name in disk::names(&directory).map_err(fail)? {
            let (its_mount, kind) = Mount::of(&directory, &name).map_err(fail)?;
            let what = if place == 0 && name.as_c_str() == STAGING {
                continue;
            } else if site.root.excludes(&path, name.as_bytes(), kind.is_dir()) {
                Found::Excluded
            } else if its_mount != mount {
                let path = target.full_path(&places.entry_path(place, &name));
                return Err(Error::Conflict {
                    path,
                    reason: "it is a mount point and is not excluded",
                });
            } else if kind.is_dir() {
                Found::Directory { place: places.add(place, &name) }
            } else {
                Found::Other
            };
            found.push((name, what));
        }
        entries.push(found);
    }
    let mut stays = vec![false; entries.len()];
    for place in (0..entries.len()).rev() {
        stays[place] |= entries[place].iter().any(|(_, found)| matches!(found, Found::Excluded));
        stays[places.parent(place)] |= stays[place];
    }
    Ok(Survey { places, entries, stays })
}
