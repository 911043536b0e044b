//! Takes checkpoints and commits them to the journal.

use std::{path::PathBuf, sync::Arc, time::Duration};

use agentd_checkpoint::{Checkpoint, History, Root, StatCache, Transaction, Tree};
use agentd_types::{Event, Result, Retired, Seq, State};
use bytes::Bytes;
use tokio::time::Instant;

use super::capture::{Freeze, capture};
use crate::{
    events::Unsaved,
    metrics::{self, Operation},
    process::{FreezeGuard, Sandbox},
    session::{
        journal::{
            inbox::KEYS,
            ledger::Ledger,
            record::{Kind, to_json},
        },
        progress::Tracked,
    },
};

/// The attachment with the events that a commit itself gives rise to. They enter the log only once
/// the commit is confirmed, so after a crash this is the only place that has them.
pub const CLOSING_EVENTS: &str = "closing";

/// A checkpoint, and what it cost if it was just taken.
#[derive(Clone, Debug)]
pub struct Taken {
    pub checkpoint: Checkpoint,
    pub uploaded_bytes: u64,
    pub duration: Duration,
    pub frozen: Duration,
    pub skipped: Vec<PathBuf>,
}

impl From<Checkpoint> for Taken {
    fn from(checkpoint: Checkpoint) -> Self {
        let (uploaded_bytes, duration, frozen, skipped) = Default::default();
        Self { checkpoint, uploaded_bytes, duration, frozen, skipped }
    }
}

/// The files of a new checkpoint.
pub enum Source {
    /// Directories that no process of the session is writing.
    Still(Vec<Root>),
    /// Directories that the sandbox's processes may be writing. With `stay_frozen` the processes
    /// are not thawed until `Committed` is dropped.
    Running { roots: Vec<Root>, sandbox: Sandbox, stay_frozen: bool },
    /// A tree that the draft already has.
    Tree(Tree),
}

pub struct Snapshot {
    pub source: Source,
    pub label: Option<String>,
    pub note: Bytes,
    pub is_base: bool,
}

/// One commit. It owns what it needs, so that it can run beside the session's task.
pub struct Commit {
    pub ledger: Ledger,
    pub draft: Transaction,
    pub _tracked: Arc<Tracked>,
    pub cache: StatCache,
    pub keep_checkpoints: usize,
    pub log: Unsaved,
    pub last_seq: Seq,
    pub snapshot: Option<Snapshot>,
    /// The message that it retires, and the keys after that.
    pub retirement: Option<(Retired, Option<Bytes>)>,
    /// It also gives the session up, in this state.
    pub release: Option<State>,
}

pub struct Committed {
    pub history: History,
    pub taken: Option<Taken>,
    pub retired: Option<Retired>,
    pub closing_events: Vec<Event>,
    pub frozen: Option<FreezeGuard>,
}

impl Commit {
    pub async fn run(self) -> Result<Committed> {
        let ledger = self.ledger.clone();
        let result = self.write().await;
        match &result {
            Ok(Committed { taken: Some(it), .. }) => metrics::checkpoint(it.duration, it.frozen),
            Ok(_) => {}
            Err(failure) => metrics::failure(Operation::Checkpoint, failure.code),
        }
        ledger.unless_displaced(result).await
    }

    async fn write(self) -> Result<Committed> {
        let Self { mut draft, .. } = self;
        let started = Instant::now();
        let (mut added, mut freeze) = (None, Freeze::default());
        if let Some(Snapshot { source, label, note, is_base }) = self.snapshot {
            let tree = capture(&mut draft, source, &self.cache, &mut freeze).await?;
            let skipped = tree.skipped().to_vec();
            let id = draft.add_checkpoint(tree, label, note)?;
            if is_base {
                draft.set_resume_checkpoint(&id)?;
            }
            added = Some((id, skipped));
        }

        let (retired, keys) = self.retirement.unzip();
        if let Some(keys) = keys.flatten() {
            draft.put_attachment(KEYS, keys).await?;
        }
        let announcement = added.iter().map(|(id, _)| Event::Checkpoint(*id));
        let closing_events: Vec<_> =
            announcement.chain(retired.clone().map(Event::MessageRetired)).collect();
        draft.put_attachment(CLOSING_EVENTS, to_json(&closing_events)).await?;
        self.log.attach_to(&mut draft).await?;

        let sealed = draft.prepare(self.keep_checkpoints).await?;
        metrics::uploaded(sealed.uploaded_bytes);
        let kind = if self.release.is_some() { Kind::Release } else { Kind::Commit };
        self.ledger
            .append(kind, |record| {
                record.manifest = sealed.history.manifest_id().cloned();
                record.last_seq = self.last_seq;
                record.summary.enter(self.release.unwrap_or(record.summary.state));
                if let Some(retired) = &retired {
                    record.pending.retain(|number| number.get() != retired.id.0);
                    record.deliveries = 0;
                }
            })
            .await?;
        if let Err(error) = sealed.garbage.delete().await {
            tracing::warn!(%error, "garbage stays until the next commit");
        }

        let taken = match added {
            Some((id, skipped)) => Some(Taken {
                checkpoint: sealed.history.find(&id)?.clone(),
                uploaded_bytes: sealed.uploaded_bytes,
                duration: started.elapsed(),
                frozen: freeze.duration(),
                skipped,
            }),
            None => None,
        };
        let frozen = freeze.held.map(|(frozen, _)| frozen);
        Ok(Committed { history: sealed.history, taken, retired, closing_events, frozen })
    }
}
