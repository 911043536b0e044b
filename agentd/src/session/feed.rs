//! Puts the changes that this daemon makes to its sessions in one order, for those who watch.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use agentd_types::SessionRef;
use tokio::sync::{broadcast, watch};

use super::Status;

/// How many changes a watcher may fall behind before it misses some.
const BACKLOG: usize = 256;
/// How much of an approval's texts a change keeps, so that the backlog stays small.
const MAX_APPROVAL_BYTES: usize = 1024;

pub(super) enum Change {
    Made { before: Option<Box<Status>>, after: Status },
    Destroyed(Status),
    Lost(Status),
}

type Held = BTreeMap<SessionRef, watch::Receiver<Status>>;

/// A change is made and sent under one lock, so a watcher finds it either in the sessions that it
/// starts from or among its changes, and never in both.
#[derive(Clone)]
pub(super) struct Feed {
    held: Arc<Mutex<Held>>,
    changes: broadcast::Sender<Arc<Change>>,
}

impl Default for Feed {
    fn default() -> Self {
        Self { held: Arc::default(), changes: broadcast::Sender::new(BACKLOG) }
    }
}

impl Feed {
    /// The sessions that are held, and what follows.
    pub fn subscribe(&self) -> (Vec<Status>, broadcast::Receiver<Arc<Change>>) {
        let held = self.held();
        (held.values().map(|status| brief(&status.borrow())).collect(), self.changes.subscribe())
    }

    /// Tells of a change to a session that is not held.
    pub fn tell(&self, change: Change) {
        self.changes.send(Arc::new(change)).ok();
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A tenure's side of the feed. Dropped before the release, it says that the session is lost.
pub struct Herald {
    feed: Feed,
    reference: SessionRef,
    status: watch::Sender<Status>,
}

impl Herald {
    pub(super) fn new(feed: Feed, status: watch::Sender<Status>) -> Self {
        let reference = status.borrow().reference.clone();
        Self { feed, reference, status }
    }

    /// The journal now names this daemon. Until then, nothing is told.
    pub fn begin(&self, before: Option<Status>) {
        let mut held = self.feed.held();
        held.insert(self.reference.clone(), self.status.subscribe());
        self.feed.tell(Change::Made {
            before: before.map(Box::new),
            after: brief(&self.status.borrow()),
        });
    }

    /// Changes the status, and tells of a new state, owner or set of labels.
    pub fn change(&self, change: impl FnOnce(&mut Status)) {
        let mut held = self.feed.held();
        let before = brief(&self.status.borrow());
        self.status.send_modify(change);
        let after = brief(&self.status.borrow());
        let is_news = (before.summary.state, &before.owner, &before.summary.labels)
            != (after.summary.state, &after.owner, &after.summary.labels);
        if is_news && held.contains_key(&self.reference) {
            if after.owner.is_none() {
                held.remove(&self.reference);
            }
            self.feed.tell(Change::Made { before: Some(before.into()), after });
        }
    }

    /// The session is about to be destroyed, which is no loss.
    pub fn withdraw(&self) {
        self.feed.held().remove(&self.reference);
    }

    /// The session was in no store, so it ends with its tenure.
    pub fn vanish(&self) {
        self.end(Change::Destroyed);
    }

    fn end(&self, how: fn(Status) -> Change) {
        let mut held = self.feed.held();
        if held.remove(&self.reference).is_some() {
            self.feed.tell(how(brief(&self.status.borrow())));
        }
    }
}

impl Drop for Herald {
    fn drop(&mut self) {
        self.end(Change::Lost);
    }
}

fn brief(status: &Status) -> Status {
    let mut status = status.clone();
    for text in
        status.approvals.iter_mut().flat_map(|it| [&mut it.id, &mut it.title, &mut it.detail])
    {
        text.truncate(text.floor_char_boundary(MAX_APPROVAL_BYTES));
        text.shrink_to_fit();
    }
    status.summary.services = Vec::new();
    status
}
