//! Streams a session's events to one client, through sleeps and wakes.

use std::time::Duration;

use agentd_checkpoint::ManifestId;
use agentd_types::{ApiError, Entry, ErrorCode, Result, Seq, SessionRef};
use tokio::{sync::watch, time::sleep};

use super::{Presence, Registry};
use crate::{
    events::{Log, Reader},
    session::{error::Error, journal::stored::Stored},
};

/// How often to look in the store for what another daemon has committed.
const STORE_POLL: Duration = Duration::from_secs(2);

/// How far a client reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Follow {
    /// Up to the present.
    No,
    /// Up to the session's end.
    Observer,
    /// The same, and the agent waits if the client falls behind.
    Owner,
}

pub struct Follower {
    registry: Registry,
    changes: watch::Receiver<bool>,
    reference: SessionRef,
    follow: Follow,
    cursor: Seq,
    source: Source,
}

struct Source {
    reader: Reader,
    /// The commit that is being read, unless the log is this daemon's.
    stored: Option<Option<ManifestId>>,
    /// The store says that the session has ended.
    has_ended: bool,
    had_task: bool,
}

impl Follower {
    /// Reads the events after `cursor`.
    pub async fn open(
        registry: Registry,
        reference: SessionRef,
        cursor: Seq,
        follow: Follow,
    ) -> Result<Self> {
        let changes = registry.changes();
        let source = Source::open(&registry, &reference, cursor, follow).await?;
        Ok(Self { registry, changes, reference, follow, cursor, source })
    }

    /// The next events, or None at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        loop {
            match self.source.reader.next().await.map_err(ApiError::from) {
                Ok(Some(entries)) => {
                    self.cursor = entries.last().map_or(self.cursor, |entry| entry.seq);
                    return Ok(Some(entries));
                }
                Ok(None) if self.follow == Follow::No || self.source.has_ended => return Ok(None),
                Ok(None) if self.source.reader.grows().await => {}
                Ok(None) if self.source.reader.is_finished() => return Ok(None),
                Ok(None) => {
                    self.pause().await?;
                    self.reopen().await?;
                }
                Err(failure) => {
                    // A later commit may have collected the packs that were being read.
                    let was = self.source.stored.clone();
                    self.reopen().await?;
                    if failure.code != ErrorCode::CheckpointCorrupt || self.source.stored == was {
                        return Err(failure);
                    }
                }
            }
        }
    }

    /// Waits until there may be another log to read.
    async fn pause(&mut self) -> Result<()> {
        let (registry, reference) = (&self.registry, &self.reference);
        let changed_here = async {
            // Other sessions' changes are no reason to read the store.
            while self.changes.changed().await.is_ok()
                && !self.source.had_task
                && matches!(registry.presence(reference), Presence::Absent)
            {}
        };
        tokio::select! {
            biased;
            () = registry.host().exiting.cancelled() => Err(Error::Exiting.into()),
            () = changed_here => Ok(()),
            () = sleep(STORE_POLL) => Ok(()),
        }
    }

    async fn reopen(&mut self) -> Result<()> {
        self.source =
            Source::open(&self.registry, &self.reference, self.cursor, self.follow).await?;
        Ok(())
    }
}

impl Source {
    async fn open(
        registry: &Registry,
        reference: &SessionRef,
        cursor: Seq,
        follow: Follow,
    ) -> Result<Self> {
        let host = registry.host();
        let had_task = match registry.presence(reference) {
            Presence::Owned(_, log) => {
                let is_owner = follow == Follow::Owner;
                let reader = if is_owner { log.read_as_owner(cursor) } else { log.read(cursor) };
                return Ok(Self { reader, stored: None, has_ended: false, had_task: true });
            }
            presence => matches!(presence, Presence::Task),
        };
        let (stored, history) = Stored::with_history(host, reference).await?;
        let has_task = had_task || !matches!(registry.presence(reference), Presence::Absent);
        let has_ended = !has_task && stored.status(host, false).summary.state.has_ended();
        let reader = Log::stored(history).read(cursor);
        Ok(Self { reader, stored: Some(stored.record.manifest), has_ended, had_task: has_task })
    }
}
