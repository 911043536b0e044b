//! One commit: it captures the files that its reason calls for, uploads them with the new events,
//! and appends the journal record that makes all of that count.

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use agentd_checkpoint::{CaptureOptions, Checkpoint, History, Root, StatCache, Transaction, Tree};
use agentd_journal::{CheckpointMeta, CommitRecord, JournalWriter, KEYS_ATTACHMENT, to_json};
use agentd_types::{Event, Result, ResumeState, Seq, TurnResult, UnknownFields};
use bytes::Bytes;
use tokio::time::Instant;

use super::capture::{Freezer, capture_running};
use crate::{
    events::UnsavedEvents,
    metrics,
    process::{FreezeGuard, Sandbox},
    session::{context::ProgressEntry, error::SessionError, handle::CheckpointInfo, state::Reason},
};

/// The names of the two directories in a checkpoint.
pub const WORKSPACE_ROOT: &str = "workspace";
pub const HOME_ROOT: &str = "home";

/// The attachment that holds the events which a commit itself gives rise to. They enter the log only
/// once the commit is confirmed, so after a crash they are nowhere else.
pub const CLOSING_EVENTS_ATTACHMENT: &str = "closing";

/// What a checkpoint needs to know of the agent. The default is for a session that has none.
#[derive(Clone, Default)]
pub struct AgentSnapshot {
    /// The sandbox to freeze, while the agent's processes run.
    pub sandbox: Option<Sandbox>,
    pub resume_state: ResumeState,
    /// What came of the oldest message, for a reason that acknowledges it.
    pub turn_result: Option<TurnResult>,
}

/// Everything that one commit needs. It owns all of it, so it can run beside the actor.
pub struct Commit {
    pub reason: Reason,
    pub agent: AgentSnapshot,
    pub journal: JournalWriter,
    pub history: History,
    pub cache: StatCache,
    /// The workspace and the home. None for a session that is never stored.
    pub roots: Result<Option<Vec<Root>>>,
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// How many checkpoints without a label to keep.
    pub keep_checkpoints: usize,
    pub events: UnsavedEvents,
    pub last_seq: Seq,
    /// The idempotency keys as they will be once the message is acknowledged, if that changes them.
    pub used_keys: Option<Bytes>,
    /// Shows the commit's progress for as long as it runs.
    pub _progress: Arc<ProgressEntry>,
}

/// What a commit has made durable.
pub struct CommitResult {
    pub history: History,
    /// None if the reason saves no files, or if a rescue found nothing to save.
    pub checkpoint: Option<CheckpointInfo>,
    pub acknowledged: Option<TurnResult>,
    /// The events that the log must get now.
    pub closing_events: Vec<Event>,
    /// After a rollback, this tells the user how to undo it.
    pub notice: Option<String>,
    /// After `Reason::Sleep`, the processes stay frozen until this is dropped.
    pub freeze: Option<FreezeGuard>,
    /// The session no longer has an owner.
    pub is_release: bool,
}

/// The contents of a new checkpoint.
struct NewCheckpoint {
    tree: Tree,
    metadata: Bytes,
}

/// Runs a commit, and counts it in the metrics.
pub async fn run(commit: Commit) -> Result<CommitResult> {
    let journal = commit.journal.clone();
    let result = write(commit).await;
    match &result {
        Ok(CommitResult { checkpoint: Some(info), .. }) => {
            metrics::checkpoint(info.duration, info.frozen);
        }
        Ok(_) => {}
        Err(error) => metrics::failure(metrics::Operation::Checkpoint, error.code),
    }
    journal.check_fenced_if_corrupt(result).await
}

async fn write(commit: Commit) -> Result<CommitResult> {
    let started = Instant::now();
    let mut transaction = Transaction::begin(&commit.history);
    let mut freezer = Freezer::default();
    let mut result = CommitResult {
        history: commit.history.clone(),
        checkpoint: None,
        acknowledged: commit.agent.turn_result.clone(),
        closing_events: Vec::new(),
        notice: None,
        freeze: None,
        is_release: matches!(commit.reason, Reason::Release(_)),
    };

    let mut added = None;
    if let Some(NewCheckpoint { tree, metadata }) =
        contents(&commit, &mut transaction, &mut freezer).await?
    {
        if let Reason::Rollback { to, new_conversation } = commit.reason {
            let change = if new_conversation {
                "a new conversation".to_owned()
            } else {
                format!("the rollback to {to}")
            };
            result.notice = Some(label_replaced_checkpoint(&commit, &mut transaction, &change)?);
        }
        let skipped = tree.skipped().to_vec();
        let label = commit.reason.label().map(str::to_owned);
        let id = transaction.add_checkpoint(tree, label, metadata)?;
        if commit.reason.is_resumable() {
            transaction.set_resume_checkpoint(&id)?;
        }
        result.closing_events.push(Event::Checkpoint(id));
        added = Some((id, skipped));
    } else if let Reason::Rescue { .. } = commit.reason {
        return Ok(result);
    }

    result.closing_events.extend(result.acknowledged.clone().map(Event::MessageRetired));
    if let Some(keys) = commit.used_keys {
        transaction.put_attachment(KEYS_ATTACHMENT, keys).await?;
    }
    transaction.put_attachment(CLOSING_EVENTS_ATTACHMENT, to_json(&result.closing_events)).await?;
    commit.events.save_in(&mut transaction).await?;

    let prepared = transaction.prepare(commit.keep_checkpoints).await?;
    metrics::uploaded(prepared.uploaded_bytes);
    let record = CommitRecord {
        manifest: prepared.history.manifest_id().cloned(),
        last_seq: commit.last_seq,
        acknowledged: result.acknowledged.as_ref().map(|turn| turn.id),
        release: if let Reason::Release(state) = commit.reason { Some(state) } else { None },
    };
    commit.journal.commit(record).await?;
    if let Err(error) = prepared.garbage.delete().await {
        tracing::warn!(%error, "garbage stays until the next commit");
    }

    if let Some((id, skipped)) = added {
        result.checkpoint = Some(CheckpointInfo {
            checkpoint: prepared.history.find(&id)?.clone(),
            uploaded_bytes: prepared.uploaded_bytes,
            duration: started.elapsed(),
            frozen: freezer.total_duration(),
            skipped,
        });
    }
    result.history = prepared.history;
    result.freeze = freezer.into_guard();
    Ok(result)
}

/// Gets the files and the metadata that the commit's reason calls for, if it calls for any.
async fn contents(
    commit: &Commit,
    transaction: &mut Transaction,
    freezer: &mut Freezer,
) -> Result<Option<NewCheckpoint>> {
    match &commit.reason {
        Reason::Initial
        | Reason::TurnEnd
        | Reason::Edits
        | Reason::Manual { .. }
        | Reason::Sleep
        | Reason::AgentExit => {
            let metadata = to_json(&present_metadata(commit));
            let tree = capture(commit, transaction, freezer).await?;
            Ok(tree.map(|tree| NewCheckpoint { tree, metadata }))
        }
        Reason::Recovery => {
            let resumed = CheckpointMeta::of(resume_checkpoint(commit)?)?;
            let metadata = to_json(&CheckpointMeta { unchanged_before: None, ..resumed });
            let tree = capture(commit, transaction, freezer).await?;
            Ok(tree.map(|tree| NewCheckpoint { tree, metadata }))
        }
        Reason::Rescue { home, workspace } => {
            let resumed = resume_checkpoint(commit)?;
            let Some(roots) = commit.roots.clone()? else { return Ok(None) };
            let tree =
                transaction.capture(&roots, &commit.cache, &CaptureOptions::default()).await?;
            let differs = |root| !tree.same_root(resumed.tree(), root);
            let is_needed =
                (*home && differs(HOME_ROOT)) || (*workspace && differs(WORKSPACE_ROOT));
            Ok(is_needed.then(|| NewCheckpoint { tree, metadata: resumed.metadata.clone() }))
        }
        Reason::Rollback { to, new_conversation } => {
            let target = commit.history.find(to)?;
            let mut metadata = CheckpointMeta::of(target)?;
            if *new_conversation {
                metadata.forget_conversation();
            }
            Ok(Some(NewCheckpoint { tree: target.tree().clone(), metadata: to_json(&metadata) }))
        }
        Reason::Label(_) => {
            let resumed = resume_checkpoint(commit)?;
            Ok(Some(NewCheckpoint {
                tree: resumed.tree().clone(),
                metadata: resumed.metadata.clone(),
            }))
        }
        Reason::MessageAbandoned | Reason::Release(_) => Ok(None),
    }
}

/// Reads the workspace and the home as they are now.
async fn capture(
    commit: &Commit,
    transaction: &mut Transaction,
    freezer: &mut Freezer,
) -> Result<Option<Tree>> {
    let Some(roots) = commit.roots.clone()? else { return Ok(None) };
    let tree = match &commit.agent.sandbox {
        Some(sandbox) => {
            let is_last = commit.reason == Reason::Sleep;
            capture_running(transaction, &roots, &commit.cache, sandbox, is_last, freezer).await?
        }
        // The files may be deleted after this checkpoint, so it does not rely on inotify.
        None => {
            let options = CaptureOptions::default().full_scan(true);
            transaction.capture(&roots, &commit.cache, &options).await?
        }
    };
    Ok(Some(tree))
}

fn present_metadata(commit: &Commit) -> CheckpointMeta {
    let processes_go_on = commit.agent.sandbox.is_some() && commit.reason != Reason::Sleep;
    CheckpointMeta {
        resume_state: commit.agent.resume_state.clone(),
        workspace: commit.workspace.clone(),
        home: commit.home.clone(),
        unchanged_before: (!processes_go_on).then(SystemTime::now),
        new_conversation: false,
        unknown: UnknownFields::default(),
    }
}

/// Gives a label to the resume checkpoint that a rollback replaces, so that retention keeps it.
/// Returns the notice that tells the user of it.
fn label_replaced_checkpoint(
    commit: &Commit,
    transaction: &mut Transaction,
    change: &str,
) -> Result<String> {
    let replaced = resume_checkpoint(commit)?;
    let label = Some(format!("before {change}"));
    let id =
        transaction.add_checkpoint(replaced.tree().clone(), label, replaced.metadata.clone())?;
    Ok(format!("what came before {change} is saved as {id}"))
}

fn resume_checkpoint(commit: &Commit) -> Result<&Checkpoint> {
    Ok(commit.history.resume_checkpoint().ok_or(SessionError::NeverSaved)?)
}
