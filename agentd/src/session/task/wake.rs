//! Brings a claimed session's files back and starts its agent on them.

use std::time::Instant;

use agentd_adapters::Start;
use agentd_checkpoint::{CaptureOptions, Checkpoint, is_empty_directory};
use agentd_types::{Event, Outcome, Result, ResumeState, Retired, State, cannot};

use crate::{
    disk::unblock,
    metrics,
    session::{
        Restoration,
        error::Error,
        journal::record::{Kind, Note, from_json, to_json},
        launch::{Agent, Setting},
        progress::Operation,
        tenure::{
            HOME, Tenure, WORKSPACE,
            save::{Snapshot, Source},
        },
    },
    state_dir::create_private,
    workspace::{Arrival, Workspace},
};

/// A message retires as failed once the session has crashed on it this often.
const MAX_DELIVERIES: u32 = 3;
/// The label of a checkpoint that holds files which were about to be replaced.
const RESCUE_LABEL: &str = "unsaved before wake";

/// The checkpoint that a wake starts from.
struct Origin {
    checkpoint: Checkpoint,
    note: Note,
}

pub async fn wake(tenure: &mut Tenure, asked: &Restoration) -> Result<Agent> {
    tenure.waking_since = Some(Instant::now());
    let agent = bring_back(tenure, asked).await;
    let agent = tenure.ledger.unless_displaced(agent).await;
    agent.inspect_err(|failure| metrics::failure(metrics::Operation::Wake, failure.code))
}

async fn bring_back(tenure: &mut Tenure, asked: &Restoration) -> Result<Agent> {
    tenure.enter(State::Waking);
    tenure.flush().await;
    // Retention must not drop the checkpoint that is being rolled back to.
    tenure.keeps_all = asked.checkpoint.is_some();
    give_up_on_poison(tenure).await?;

    let before = tenure.summary().workspace;
    let (target, arrival) = place(tenure, asked).await?;
    let origin = origin(tenure, asked)?;
    let start = match origin.as_ref().map(|origin| &origin.note) {
        None if !before.restoring && (arrival == Arrival::Keep || target.managed) => Start::Fresh,
        None => return Err(Error::NeverSaved.into()),
        Some(note) if note.starts_anew => Start::Fresh,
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
        captures: origin.as_ref().map(|origin| origin.note.captures.clone()).unwrap_or_default(),
    };
    let launch = setting.check().await?;
    check_providers(tenure, &launch.providers)?;

    let mut adopted = unblock(move || Workspace::adopt(target.path, target.managed)).await?;
    adopted.restoring = origin.is_some() && arrival != Arrival::Keep;
    tenure.describe(|summary| summary.workspace = adopted);
    if let Some(origin) = origin {
        if let Err(failure) = restore(tenure, &origin, arrival, launch.owner).await {
            // A restore that fails leaves the directory as it was, which is not the session's.
            tenure.describe(|summary| summary.workspace = before);
            return Err(failure);
        }
        if asked.changes_base() {
            rebase(tenure, &origin).await?;
        }
        tenure.describe(|summary| summary.workspace.restoring = false);
        if arrival != Arrival::Keep {
            tenure.ledger.append(Kind::Renewal, |_| {}).await?;
        }
        announce_moves(tenure, &origin.note);
    }
    tenure.keeps_all = false;
    launch.spawn(tenure).await
}

/// Makes a crashed session's files durable without starting its agent. The base becomes what a wake
/// here would start from, so that it is the same anywhere else.
pub async fn put_to_sleep(tenure: &mut Tenure) -> Result<()> {
    let asked = Restoration::default();
    let (_, arrival) = place(tenure, &asked).await?;
    let origin = origin(tenure, &asked)?.ok_or(Error::NeverSaved)?;
    match arrival {
        Arrival::Keep => {
            restore(tenure, &origin, arrival, None).await?;
            let note = to_json(&Note { begun_at: None, ..origin.note });
            let snapshot = Snapshot {
                source: Source::Still(tenure.roots()?),
                label: None,
                note,
                is_base: true,
            };
            let committed = tenure.commit(Some(snapshot), None).run().await?;
            tenure.apply(committed);
        }
        Arrival::Replace => rescue(tenure, true).await?,
        // With no workspace to put beside it, the home stays for the next wake to save.
        Arrival::Fill => return Ok(()),
    }
    tenure.has_unsaved_files = false;
    Ok(())
}

/// Decides where the files go, and refuses what the wake would. It changes nothing.
pub async fn place(tenure: &Tenure, asked: &Restoration) -> Result<(Workspace, Arrival)> {
    asked.checkpoint.map(|id| tenure.history.find(&id)).transpose()?;
    let (left, managed_path) =
        (tenure.summary().workspace, tenure.places.managed_workspace.clone());
    let (placement, is_rollback) = (asked.placement.clone(), asked.checkpoint.is_some());
    unblock(move || left.plan_wake(&placement, is_rollback, &managed_path)).await
}

fn origin(tenure: &Tenure, asked: &Restoration) -> Result<Option<Origin>> {
    let chosen = asked.checkpoint.map(|id| tenure.history.find(&id)).transpose()?;
    let Some(checkpoint) = chosen.or(tenure.history.resume_checkpoint()).cloned() else {
        return Ok(None);
    };
    let mut note: Note = from_json("note", &checkpoint.metadata)?;
    if asked.new_conversation {
        (note.starts_anew, note.captures) = (true, ResumeState::new());
    }
    Ok(Some(Origin { checkpoint, note }))
}

async fn restore(
    tenure: &mut Tenure,
    Origin { checkpoint, note }: &Origin,
    arrival: Arrival,
    owner: Option<(u32, u32)>,
) -> Result<()> {
    let mut roots: Vec<_> = tenure.roots()?.into_iter().map(|root| root.owned_by(owner)).collect();
    if arrival == Arrival::Keep {
        let workspace = [roots.remove(0)];
        if let Some(begun_at) = note.begun_at {
            tenure.history.warm_cache(&checkpoint.id, &workspace, &tenure.cache, begun_at).await?;
        }
    }
    rescue(tenure, arrival == Arrival::Replace).await?;
    if arrival != Arrival::Keep {
        // If the daemon dies in the restore, the next wake must know whose files these are.
        tenure.ledger.append(Kind::Renewal, |_| {}).await?;
    }
    let (history, _tracked) =
        tenure.host.board.track(&tenure.reference, Operation::Restore, &tenure.history);
    history.restore(&checkpoint.id, &roots, &tenure.cache).await?;
    tenure.has_unsaved_files = false;
    Ok(())
}

/// Makes `origin` the base, and labels the one that is left behind so that retention keeps it.
async fn rebase(tenure: &mut Tenure, Origin { checkpoint, note }: &Origin) -> Result<()> {
    let source = Source::Tree(checkpoint.tree().clone());
    let snapshot = Snapshot { source, label: None, note: to_json(note), is_base: true };
    let mut commit = tenure.commit(Some(snapshot), None);
    let change = match note.starts_anew {
        true => "a new conversation".to_owned(),
        false => format!("the rollback to {}", checkpoint.id),
    };
    let left = tenure.history.resume_checkpoint().ok_or(Error::NeverSaved)?;
    let kept = commit.draft.add_checkpoint(
        left.tree().clone(),
        Some(format!("before {change}")),
        left.metadata.clone(),
    )?;
    tenure.apply(commit.run().await?);
    tenure.log.push(Event::Notice(format!("what came before {change} is saved as {kept}")));
    Ok(())
}

/// Keeps as a labelled checkpoint whatever the home, and the workspace if it is `at_risk`, hold
/// beyond the base.
async fn rescue(tenure: &mut Tenure, at_risk: bool) -> Result<()> {
    let base = tenure.history.resume_checkpoint().cloned().ok_or(Error::NeverSaved)?;
    let home = tenure.places.home.clone();
    let has_home = unblock(move || {
        create_private(&home)?;
        is_empty_directory(&home).map(|is_empty| !is_empty).map_err(cannot("read", &home))
    })
    .await?;
    if !has_home && !at_risk {
        return Ok(());
    }
    let mut commit = tenure.commit(None, None);
    let tree =
        commit.draft.capture(&tenure.roots()?, &tenure.cache, &CaptureOptions::default()).await?;
    let differs = |name| !tree.same_root(base.tree(), name);
    if !(has_home && differs(HOME) || at_risk && differs(WORKSPACE)) {
        return Ok(());
    }
    let (source, label) = (Source::Tree(tree), Some(RESCUE_LABEL.to_owned()));
    commit.snapshot = Some(Snapshot { source, label, note: base.metadata, is_base: false });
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

/// Says which provider variables the session had and now lacks. With none left the wake fails,
/// since its messages would otherwise retire as failed.
fn check_providers(tenure: &mut Tenure, present: &[String]) -> Result<()> {
    let mut lacking = tenure.summary().provider_variables;
    lacking.retain(|name| !present.contains(name));
    match (lacking.join(", "), present) {
        (names, _) if names.is_empty() => {}
        (names, []) => return Err(Error::MissingVariables(names).into()),
        (names, _) => {
            tenure.log.push(Event::Notice(format!("the wake lacks the variables {names}")))
        }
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
