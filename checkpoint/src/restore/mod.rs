//! Writes a tree to disk.
//!
//! Every root is first built in a staging directory inside its target, which is sure to be
//! writable and on the same file system. Only then do renames swap the old contents for the new.

mod fill;
mod finish;
mod links;
mod owner;
mod plan;
mod prime;
mod stage;
mod swap;

use crate::chunks::Reader;
use crate::disk::{Loans, Top};
use crate::{Error, Result, Root, StatCache, Tree};
use plan::Plan;
pub use prime::prime;
use stage::{Stage, Target};
use swap::Swap;

/// One root on its way to disk.
struct Site<'a> {
    root: &'a Root,
    plan: &'a Plan,
    /// Where the new tree is built.
    staged: &'a Top,
}

type IsWanted<'a> = &'a (dyn Fn() -> bool + Sync);

pub fn restore(
    mut reader: Reader,
    tree: &Tree,
    roots: &[Root],
    cache: &StatCache,
    is_wanted: IsWanted,
) -> Result<()> {
    let plans = plan::read(&mut reader, tree, roots)?;
    let targets = roots.iter().map(|root| Target::open(&root.path)).collect::<Result<Vec<_>>>()?;
    let loans: Vec<_> = targets.iter().map(|target| Loans::for_writing(&target.top)).collect();
    let stages =
        targets.iter().zip(&loans).map(|(target, loans)| Stage::create(&target.top, loans));
    let stages = stages.collect::<Result<Vec<_>>>()?;
    let sites = roots.iter().zip(&plans).zip(&stages);
    let sites: Vec<_> =
        sites.map(|((root, plan), stage)| Site { root, plan, staged: &stage.new }).collect();

    let links = links::read(&mut reader, tree, &sites)?;
    fill::fill(&reader, &sites, &links, is_wanted)?;
    links.create(&sites)?;
    sites
        .iter()
        .zip(&targets)
        .try_for_each(|(site, target)| owner::hand_over(site, &target.top))?;

    let swaps = sites.iter().zip(&stages).zip(&loans);
    let swaps = swaps.map(|((site, stage), loans)| Swap::prepare(site, stage, loans));
    let swaps = swaps.collect::<Result<Vec<_>>>()?;
    if !is_wanted() {
        return Err(Error::Aborted);
    }
    swap::perform(&swaps)?;

    // From here on the new contents stay, and get their modes even if the old cannot be deleted.
    drop(swaps);
    let removed = stages.into_iter().try_for_each(Stage::remove);
    targets.iter().for_each(Target::keep);
    for ((target, plan), loans) in targets.iter().zip(&plans).zip(loans) {
        loans.forgive(|path| path.is_empty() || plan.find(path).is_some());
        finish::set_directory_attributes(&target.top, plan)?;
    }
    let tops = targets.iter().map(|target| &target.top);
    prime::after_restore(
        cache,
        roots.iter().zip(tops).zip(plans).map(|((root, top), plan)| (root, top, plan)),
    )?;
    removed
}
