//! Gathers what a session is doing, without a word to its task.

use std::{sync::Arc, time::SystemTime};

use agentd_types::{ApiError, Result, SessionRef};

use super::{Presence, Registry};
use crate::{
    disk::unblock,
    process::{ProcessInfo, describe_processes},
    session::{
        Status, Taken,
        journal::{
            inbox::{Inbox, Preview},
            stored::Stored,
        },
    },
};

/// How many processes are described.
const MAX_PROCESSES: usize = 1000;

pub struct Inspection {
    pub status: Status,
    pub processes: Vec<ProcessInfo>,
    pub omitted_processes: usize,
    pub sampled_at: SystemTime,
    /// Why some of it is missing.
    pub incomplete: Option<ApiError>,
}

impl Registry {
    /// A session that is held here is described from memory, so this works while the store is down.
    pub async fn inspect(&self, reference: &SessionRef) -> Result<Inspection> {
        let (mut status, mut incomplete) = match self.presence(reference) {
            Presence::Owned(status, _) => (*status, None),
            _ => {
                let mut status = self.get(reference).await?;
                let read = self.read_backlog(&mut status).await;
                (status, read.err())
            }
        };
        let mut pids = Vec::new();
        if let Some(live) = self.live(reference) {
            match live.sandbox.processes().await {
                Ok(found) => pids = found,
                Err(_) if live.ended.is_cancelled() => status.pid = None,
                Err(error) => incomplete = Some(error.into()),
            }
        }
        let omitted_processes = pids.len().saturating_sub(MAX_PROCESSES);
        pids.truncate(MAX_PROCESSES);
        let processes =
            unblock(move || describe_processes(&pids)).await.unwrap_or_else(|failure| {
                incomplete = Some(failure);
                Vec::new()
            });
        let sampled_at = SystemTime::now();
        Ok(Inspection { status, processes, omitted_processes, sampled_at, incomplete })
    }

    async fn read_backlog(&self, status: &mut Status) -> Result<()> {
        let (stored, history) = Stored::with_history(self.host(), &status.reference).await?;
        let newest = history.checkpoints().last().cloned();
        status.last_checkpoint = newest.map(|it| Arc::new(Taken::from(it)));
        status.queued = Inbox::load_first(&stored, Preview::COUNT).await?.previews();
        Ok(())
    }
}
