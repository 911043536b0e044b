//! A session as a client sees it.

use std::{sync::Arc, time::SystemTime};

use agentd_types::{Approval, Seq, SessionRef};

use super::{
    Taken,
    journal::{
        inbox::Preview,
        record::{Record, Summary},
    },
};

#[derive(Clone, Debug)]
pub struct Status {
    pub reference: SessionRef,
    pub summary: Summary,
    pub owner: Option<String>,
    pub pending: usize,
    pub pid: Option<u32>,
    pub approvals: Vec<Approval>,
    /// What keeps the session awake. This and the next two change without waking a watcher.
    pub awake_for: Option<&'static str>,
    /// When it hibernates if nothing happens.
    pub sleeps_at: Option<SystemTime>,
    /// The start of the oldest work that the base does not have.
    pub unsaved_since: Option<SystemTime>,
    /// The last event that a reader can get.
    pub last_seq: Seq,
    /// The oldest pending messages. Only an inspection reads this and the next from the store.
    pub queued: Arc<[Preview]>,
    pub last_checkpoint: Option<Arc<Taken>>,
}

impl Status {
    /// What `record` alone can tell.
    pub(super) fn of(reference: SessionRef, record: &Record) -> Self {
        Self {
            reference,
            summary: record.summary.clone(),
            owner: record.owner.as_ref().map(|owner| owner.address.clone()),
            pending: record.pending.len(),
            pid: None,
            approvals: Vec::new(),
            awake_for: None,
            sleeps_at: None,
            unsaved_since: None,
            last_seq: record.last_seq,
            queued: Arc::default(),
            last_checkpoint: None,
        }
    }
}
