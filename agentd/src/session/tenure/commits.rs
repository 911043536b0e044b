//! Prepares each commit, and takes in its result.

use std::{sync::Arc, time::SystemTime};

use agentd_checkpoint::{Root, Transaction};
use agentd_types::{Result, ResumeState, Retired};

use super::{
    HOME, Tenure, WORKSPACE,
    save::{Commit, Committed, Snapshot, Source},
};
use crate::{
    process::FreezeGuard,
    session::{
        Taken,
        journal::record::{Note, to_json},
        progress::Operation,
    },
};

impl Tenure {
    /// The directories that a checkpoint holds: the workspace, then the home.
    pub fn roots(&self) -> Result<Vec<Root>> {
        let workspace = self.status.borrow().summary.workspace.path.clone();
        Ok(vec![
            Root::new(WORKSPACE, workspace).exclude(&self.spec.exclude)?,
            Root::new(HOME, &self.places.home).exclude(self.profile()?.unsaved_globs())?,
        ])
    }

    /// An unlabelled base.
    pub fn snapshot(&self, source: Source, captures: &ResumeState) -> Snapshot {
        let workspace = self.status.borrow().summary.workspace.path.clone();
        let (captures, home) = (captures.clone(), self.places.home.clone());
        let goes_on = matches!(source, Source::Running { stay_frozen: false, .. });
        let begun_at = (!goes_on).then(SystemTime::now);
        let note = Note { captures, workspace, home, begun_at, starts_anew: false };
        Snapshot { source, label: None, note: to_json(&note), is_base: true }
    }

    /// Prepares a commit. Only one may run at a time, and its result goes to `apply`.
    pub fn commit(&self, snapshot: Option<Snapshot>, retired: Option<Retired>) -> Commit {
        let (history, tracked) =
            self.host.board.track(&self.reference, Operation::Checkpoint, &self.history);
        let keep = self.host.settings.keep_checkpoints;
        Commit {
            ledger: self.ledger.clone(),
            draft: Transaction::begin(&history),
            _tracked: tracked,
            cache: self.cache.clone(),
            keep_checkpoints: if self.keeps_all { usize::MAX } else { keep },
            log: self.log.unsaved(),
            last_seq: self.log.last(),
            snapshot,
            retirement: retired.map(|retired| {
                let keys = self.inbox.keys_after(retired.outcome);
                (retired, keys)
            }),
            release: None,
        }
    }

    /// Takes in what a commit made durable.
    pub fn apply(&mut self, committed: Committed) -> (Option<Taken>, Option<FreezeGuard>) {
        let Committed { history, taken, retired, closing_events, frozen } = committed;
        self.log.committed(history.clone());
        self.history = history;
        closing_events.into_iter().for_each(|event| self.log.push(event));
        if let Some(retired) = retired {
            tracing::info!(message_id = %retired.id, outcome = ?retired.outcome, "turn saved");
            self.inbox.retire(retired.outcome);
            self.show_inbox();
            self.waiters.retired.push(retired);
        }
        if let Some(Taken { checkpoint, uploaded_bytes, duration, .. }) = &taken {
            tracing::info!(id = %checkpoint.id, uploaded_bytes, ?duration, "checkpoint taken");
            if self.history.resume_checkpoint().is_some_and(|base| base.id == checkpoint.id) {
                self.last_base.clone_from(&taken);
            }
        }
        if let Some(taken) = taken.clone() {
            self.status.send_modify(|status| status.last_checkpoint = Some(Arc::new(taken)));
        }
        (taken, frozen)
    }
}
