//! Streams the daemon's sessions and their changes to one client.

use std::{collections::VecDeque, sync::Arc};

use agentd_types::Result;
use tokio::sync::broadcast::{self, error::RecvError};

use super::{Filter, Registry};
use crate::session::{Status, error::Error, feed::Change};

/// One entry of a watch. `session.proto` describes each kind.
pub enum Sighting {
    Present(Status),
    Synced,
    Changed(Status),
    Unmatched(Status),
    Destroyed(Status),
    Lost(Status),
    Missed,
}

pub struct Watcher {
    registry: Registry,
    filter: Filter,
    /// Comes before the changes.
    opening: VecDeque<Sighting>,
    changes: broadcast::Receiver<Arc<Change>>,
}

impl Watcher {
    pub fn open(registry: Registry, filter: Filter) -> Self {
        let (held, changes) = registry.host().feed.subscribe();
        let present = held.into_iter().filter(|it| filter.selects(it)).map(Sighting::Present);
        let opening = present.chain([Sighting::Synced]).collect();
        Self { registry, filter, opening, changes }
    }

    /// Fails when the daemon exits, but only after the release of its last session has been told.
    pub async fn next(mut self) -> Result<(Sighting, Self)> {
        loop {
            if let Some(sighting) = self.opening.pop_front() {
                return Ok((sighting, self));
            }
            let exited = async {
                self.registry.host().exiting.cancelled().await;
                self.registry.emptied().await;
            };
            let received = tokio::select! {
                biased;
                received = self.changes.recv() => received,
                () = exited => match self.changes.is_empty() {
                    true => Err(RecvError::Closed),
                    false => continue,
                },
            };
            match received {
                Ok(change) => self.opening.extend(self.sight(&change)),
                Err(RecvError::Lagged(_)) => {
                    return Ok((Sighting::Missed, Self::open(self.registry, self.filter)));
                }
                Err(RecvError::Closed) => return Err(Error::Exiting.into()),
            }
        }
    }

    fn sight(&self, change: &Change) -> Option<Sighting> {
        let selects = |status: &Status| self.filter.selects(status);
        match change {
            Change::Made { after, .. } if selects(after) => Some(Sighting::Changed(after.clone())),
            Change::Made { before: Some(before), after } if selects(before) => {
                Some(Sighting::Unmatched(after.clone()))
            }
            Change::Destroyed(last) if selects(last) => Some(Sighting::Destroyed(last.clone())),
            Change::Lost(last) if selects(last) => Some(Sighting::Lost(last.clone())),
            _ => None,
        }
    }
}
