//! One commit: it captures the files that its reason calls for, uploads them with the new events,
//! and appends the journal record that makes all of that count.

use std::sync::Arc;

use agentd_checkpoint::{Checkpoint, History, Transaction};
use agentd_journal::{
    AGENT_EVENTS_FEATURE, CheckpointMeta, CommitRecord, JournalWriter, KEYS_ATTACHMENT, Turns,
    to_json,
};
use agentd_types::{Event, Result, Rollback, Seq, TurnResult};
use bytes::Bytes;
use tokio::time::Instant;

use super::{
    capture::Freezer,
    contents::{CheckpointSources, NewCheckpoint, RollbackTarget},
};
use crate::{
    events::UnsavedEvents,
    metrics,
    process::FreezeGuard,
    session::{context::ProgressEntry, handle::CheckpointInfo, state::Reason},
};

/// The attachment that holds the events which a commit itself gives rise to. They enter the log only
/// once the commit is confirmed, so after a crash they are nowhere else.
pub const CLOSING_EVENTS_ATTACHMENT: &str = "closing";

/// Everything that one commit needs. It owns all of it, so it can run beside the actor.
pub struct Commit {
    pub reason: Reason,
    pub sources: CheckpointSources,
    pub journal: JournalWriter,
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
    pub reason: Reason,
    pub history: History,
    /// None if the reason saves no files, or if it found nothing to save.
    pub checkpoint: Option<CheckpointInfo>,
    pub acknowledged: Vec<TurnResult>,
    /// The events that the log must get now.
    pub closing_events: Vec<Event>,
    /// After a rollback, this tells the user how to undo it.
    pub notice: Option<String>,
    /// After `Reason::Sleep`, the processes stay frozen until this is dropped.
    pub freeze: Option<FreezeGuard>,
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
    let sources = &commit.sources;
    let mut transaction = Transaction::begin(&sources.history);
    transaction.require_features([AGENT_EVENTS_FEATURE]);
    let mut freezer = Freezer::default();
    let mut result = CommitResult {
        reason: commit.reason.clone(),
        history: sources.history.clone(),
        checkpoint: None,
        acknowledged: sources.agent.results.clone(),
        closing_events: Vec::new(),
        notice: None,
        freeze: None,
    };

    let mut added = None;
    if let Some(NewCheckpoint { tree, meta, rollback }) =
        sources.new_checkpoint(&commit.reason, &mut transaction, &mut freezer).await?
    {
        if let Some(rollback) = rollback {
            let replaced = sources.resume_checkpoint()?;
            let (rollback, notice) =
                keep_replaced_checkpoint(replaced, rollback, &meta.turns, &mut transaction)?;
            result.closing_events.push(Event::RolledBack(rollback));
            result.notice = Some(notice);
        }
        let skipped = tree.skipped().to_vec();
        let label = commit.reason.label().map(str::to_owned);
        let id = transaction.add_checkpoint(tree, label, to_json(&meta))?;
        if commit.reason.is_resumable() {
            transaction.set_resume_checkpoint(&id)?;
            if let Some(superseded) = sources.superseded_checkpoint() {
                transaction.remove_checkpoint(&superseded);
            }
        }
        // The next step drops the checkpoint of this one, so its id is of no use to a client.
        if commit.reason != Reason::ToolCall {
            result.closing_events.push(Event::Checkpoint(id));
        }
        added = Some((id, skipped));
    } else if let Reason::Rescue { .. } | Reason::BeforeTurn = commit.reason {
        return Ok(result);
    }

    result.closing_events.extend(result.acknowledged.iter().cloned().map(Event::MessageRetired));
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
        acknowledged: result.acknowledged.iter().map(|turn| turn.id).collect(),
        saves_progress: commit.reason.is_part_of_turn(),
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

/// Gives a label to the resume checkpoint that a rollback replaces, so that retention keeps it.
/// Returns the events that tell the user of the rollback.
fn keep_replaced_checkpoint(
    replaced: &Checkpoint,
    RollbackTarget { to, description }: RollbackTarget,
    new_turns: &Turns,
    transaction: &mut Transaction,
) -> Result<(Rollback, String)> {
    let meta = CheckpointMeta::of(replaced)?;
    let label = Some(format!("before {description}"));
    let saved_as = transaction.add_checkpoint(replaced.tree().clone(), label, to_json(&meta))?;
    let undone = meta.turns.missing_from(new_turns);
    let redone = new_turns.missing_from(&meta.turns);
    let notice = format!("what came before {description} is saved as {saved_as}");
    Ok((Rollback { to, saved_as, undone, redone }, notice))
}
