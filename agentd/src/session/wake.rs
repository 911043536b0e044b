//! Brings a claimed session's files back and starts its agent on them.

use agentd_checkpoint::{Checkpoint, Hint, is_empty};

use super::{
    error::Error,
    launch::{Agent, Setting},
    record::{Kind, Note, from_json},
    save::{Snapshot, Source},
    tenure::{HOME, Tenure, WORKSPACE},
};
use crate::{
    agent::Start,
    disk::{cannot, unblock},
    failure::Result,
    log::{Event, Outcome, Retired, State},
    state_dir::create_private,
    workspace::{Arrival, Placement, Workspace},
};

/// A message retires as failed once the session has crashed on it this often.
const MAX_DELIVERIES: u32 = 3;
/// The label of a checkpoint that holds files which were about to be replaced.
const RESCUE_LABEL: &str = "unsaved before wake";

pub async fn wake(tenure: &mut Tenure, placement: Placement) -> Result<Agent> {
    tenure.enter(State::Waking);
    tenure.flush().await;
    give_up_on_poison(tenure).await?;

    let before = tenure.summary().workspace;
    let (left, managed_path) = (before.clone(), tenure.places.managed_workspace.clone());
    let (target, arrival) = unblock(move || left.plan_wake(&placement, &managed_path)).await?;
    let base = tenure.history.base().cloned();
    let note: Option<Note> = base.as_ref().map(|base| from_json("note", &base.note)).transpose()?;
    let start = match &note {
        None if arrival == Arrival::Keep || target.managed => Start::Fresh,
        None => return Err(Error::NeverSaved.into()),
        Some(note) if note.workspace == target.path => Start::Resume,
        Some(_) => Start::Moved,
    };
    let setting = Setting {
        host: tenure.host.clone(),
        spec: tenure.spec.clone(),
        places: tenure.places.clone(),
        workspace: target.path.clone(),
        variables: tenure.variables.clone(),
        start,
        captures: note.as_ref().map(|note| note.captures.clone()).unwrap_or_default(),
    };
    let launch = setting.check().await?;

    let mut adopted = unblock(move || Workspace::adopt(target.path, target.managed)).await?;
    adopted.restoring = base.is_some() && arrival != Arrival::Keep;
    tenure.describe(|summary| summary.workspace = adopted);
    if let Some((base, note)) = base.zip(note) {
        if let Err(failure) = restore(tenure, &base, arrival, launch.owner).await {
            // A restore that fails leaves the directory as it was, which is not the session's.
            tenure.describe(|summary| summary.workspace = before);
            return Err(failure);
        }
        if arrival != Arrival::Keep {
            tenure.describe(|summary| summary.workspace.restoring = false);
            tenure.ledger.append(Kind::Renewal, |_| {}).await?;
        }
        announce_moves(tenure, &note);
    }
    launch.spawn(tenure).await
}

async fn restore(
    tenure: &mut Tenure,
    base: &Checkpoint,
    arrival: Arrival,
    owner: Option<(u32, u32)>,
) -> Result<()> {
    rescue(tenure, base, arrival == Arrival::Replace).await?;
    let mut roots: Vec<_> = tenure.roots()?.into_iter().map(|root| root.owned_by(owner)).collect();
    if arrival == Arrival::Keep {
        roots.remove(0);
    } else {
        // If the daemon dies in the restore, the next wake must know whose files these are.
        tenure.ledger.append(Kind::Renewal, |_| {}).await?;
    }
    tenure.history.restore(&base.id, &roots, &tenure.cache).await?;
    tenure.has_unsaved_files = false;
    Ok(())
}

/// Keeps as a labelled checkpoint whatever the home, and the workspace if it is `at_risk`, hold
/// beyond the base.
pub async fn rescue(tenure: &mut Tenure, base: &Checkpoint, at_risk: bool) -> Result<()> {
    let home = tenure.places.home.clone();
    let has_home = unblock(move || {
        create_private(&home)?;
        is_empty(&home).map(|is_empty| !is_empty).map_err(cannot("read", &home))
    })
    .await?;
    if !has_home && !at_risk {
        return Ok(());
    }
    let mut commit = tenure.commit(None, None);
    let tree = commit.draft.capture(&tenure.roots()?, &tenure.cache, &Hint::default()).await?;
    let differs = |name| !tree.same_root(base.tree(), name);
    if !(has_home && differs(HOME) || at_risk && differs(WORKSPACE)) {
        return Ok(());
    }
    let label = Some(RESCUE_LABEL.to_owned());
    commit.snapshot = Some(Snapshot {
        source: Source::Tree(tree),
        label,
        note: base.note.clone(),
        is_base: false,
    });
    if let (Some(taken), _) = tenure.apply(commit.run().await?) {
        let id = taken.checkpoint.id;
        tenure.log.push(Event::Notice(format!("files that no checkpoint had are saved as {id}")));
    }
    Ok(())
}

/// Retires the oldest message if it has brought the session down too often.
async fn give_up_on_poison(tenure: &mut Tenure) -> Result<()> {
    if let Some(&(id, _)) = tenure.inbox.oldest()
        && tenure.inbox.deliveries >= MAX_DELIVERIES
    {
        let error = format!("the session crashed on each of {MAX_DELIVERIES} deliveries");
        let retired = Retired { id, outcome: Outcome::Failed, answer: String::new(), error };
        let committed = tenure.commit(None, Some(retired)).run().await?;
        tenure.apply(committed);
    }
    Ok(())
}

fn announce_moves(tenure: &mut Tenure, note: &Note) {
    let workspace = tenure.summary().workspace.path;
    for (name, was, is) in
        [(WORKSPACE, &note.workspace, &workspace), (HOME, &note.home, &tenure.places.home)]
    {
        if was != is {
            let (was, is) = (was.display(), is.display());
            tenure.log.push(Event::Notice(format!("the {name} moved from {was} to {is}")));
        }
    }
}
