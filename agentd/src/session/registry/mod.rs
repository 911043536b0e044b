//! Finds a session's task, or starts one, and answers questions that need no task.

mod archive;
mod execs;
mod files;
mod filter;
mod follow;
mod inspect;
mod labels;
mod listing;
mod mailbox;
mod recovery;
mod watcher;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use agentd_types::{ApiError, ErrorCode, Result, SessionRef, State};
use tokio::sync::{mpsc, watch};
use tracing::Instrument;

use super::{
    Command, Creation, Host, Live, Status, Variables, Visit,
    command::Reply,
    error::Error,
    journal::{record::Summary, stored::Stored},
    task::{Task, create},
};
use crate::events::Log;

pub use self::{
    archive::Archive,
    filter::Filter,
    follow::{Follow, Follower},
    inspect::Inspection,
    labels::{Labels, check_labels},
    listing::Page,
    mailbox::Mailbox,
    watcher::{Sighting, Watcher},
};

/// How many commands may wait for one session.
const MAX_QUEUED_COMMANDS: usize = 256;

#[derive(Clone)]
pub struct Registry {
    host: Arc<Host>,
    slots: Arc<Mutex<HashMap<SessionRef, Slot>>>,
    /// Ticks when a task ends, or begins or ends a tenure. Holds whether any has had a tenure.
    changes: watch::Sender<bool>,
}

struct Slot {
    commands: mpsc::Sender<Command>,
    owned: Option<(watch::Receiver<Status>, Log)>,
    live: Option<Arc<Live>>,
    /// Its task is starting or running an agent.
    has_seat: bool,
}

impl Slot {
    /// Whoever has seen a session asleep or ended can count on its seat, though its task still tidies.
    fn is_awake(&self) -> bool {
        let state = self.owned.as_ref().map(|(status, _)| status.borrow().summary.state);
        self.has_seat && state.is_none_or(|state| state != State::Hibernated && !state.has_ended())
    }
}

/// What this daemon has of a session.
enum Presence {
    Owned(Box<Status>, Log),
    /// Its task is reading or claiming it.
    Task,
    Absent,
}

impl Registry {
    pub fn new(host: Host) -> Self {
        Self { host: Arc::new(host), slots: Arc::default(), changes: watch::Sender::new(false) }
    }

    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Gives a command to the session's task and waits for its reply.
    pub async fn ask<T>(
        &self,
        reference: &SessionRef,
        command: impl FnOnce(Reply<T>) -> Command,
    ) -> Result<T> {
        let (reply, result) = Reply::channel();
        self.post(reference, command(reply))?;
        result.await.unwrap_or_else(|_| Err(Error::Unanswered.into()))
    }

    pub async fn create(&self, reference: &SessionRef, creation: Creation) -> Result<Status> {
        let filled = self.host.enclosure_of(reference).map(|it| it.workspace.clone());
        let creation = create::resolve(Box::new(creation), filled).await?;
        self.ask(reference, |reply| Command::Create(creation, reply)).await?;
        self.get(reference).await
    }

    /// The session that the request with this digest has made, if it has.
    pub async fn made_by(&self, reference: &SessionRef, request: &str) -> Option<Status> {
        let status = self.get(reference).await.ok()?;
        (status.summary.request.as_deref() == Some(request)).then_some(status)
    }

    pub async fn get(&self, reference: &SessionRef) -> Result<Status> {
        let had_task = match self.presence(reference) {
            Presence::Owned(status, _) => return Ok(*status),
            presence => matches!(presence, Presence::Task),
        };
        let stored = Stored::load(&self.host, reference).await?;
        let has_task = had_task || !matches!(self.presence(reference), Presence::Absent);
        Ok(stored.status(&self.host, has_task))
    }

    /// The session's sandbox, if it runs here. This is no activity.
    pub fn live(&self, reference: &SessionRef) -> Option<Arc<Live>> {
        self.slots().get(reference)?.live.clone()
    }

    /// As `live`, but refuses a session that does not exist or that another daemon holds.
    pub async fn live_here(&self, reference: &SessionRef) -> Result<Option<Arc<Live>>> {
        let live = self.live(reference);
        if live.is_none() {
            self.at_rest(reference).await?;
        }
        Ok(live)
    }

    /// A session that has no sandbox here. Refuses one that another daemon holds.
    async fn at_rest(&self, reference: &SessionRef) -> Result<Summary> {
        let stored = Stored::load(&self.host, reference).await?;
        stored.check_free(&self.host)?;
        Ok(match self.presence(reference) {
            Presence::Owned(status, _) => status.summary,
            presence => stored.status(&self.host, matches!(presence, Presence::Task)).summary,
        })
    }

    /// Wakes the session if need be.
    pub async fn visit(&self, reference: &SessionRef, variables: Variables) -> Result<Visit> {
        self.ask(reference, |reply| Command::Visit(variables, reply)).await
    }

    /// The sessions that this daemon owns.
    pub fn held(&self) -> Vec<Status> {
        let slots = self.slots();
        let owned = slots.values().filter_map(|slot| slot.owned.as_ref());
        owned.map(|(status, _)| status.borrow().clone()).collect()
    }

    /// Refuses all further commands, and has every session hibernate or stop.
    pub fn close(&self) {
        self.host.exiting.cancel();
    }

    /// Closes the registry if no session has a task.
    pub fn close_if_empty(&self) -> bool {
        let slots = self.slots();
        slots.is_empty().then(|| self.close()).is_some()
    }

    /// Returns when no session has a task.
    pub async fn emptied(&self) {
        let mut changes = self.changes();
        while !self.slots().is_empty() && changes.changed().await.is_ok() {}
    }

    /// Returns once this daemon has created or claimed a session.
    pub async fn first_session(&self) {
        self.changes().wait_for(|has_owned| *has_owned).await.ok();
    }

    fn changes(&self) -> watch::Receiver<bool> {
        self.changes.subscribe()
    }

    fn presence(&self, reference: &SessionRef) -> Presence {
        match self.slots().get(reference).map(|slot| &slot.owned) {
            Some(Some((status, log))) => {
                Presence::Owned(Box::new(status.borrow().clone()), log.clone())
            }
            Some(None) => Presence::Task,
            None => Presence::Absent,
        }
    }

    /// The sessions that have a task.
    fn tasks(&self) -> Vec<SessionRef> {
        self.slots().keys().cloned().collect()
    }

    fn post(&self, reference: &SessionRef, command: Command) -> Result<()> {
        if self.host.is_enclosed() && self.host.enclosure_of(reference).is_none() {
            let message = "this daemon runs only the session that its container was made for";
            return Err(ApiError::invalid(message, "Ask the daemon outside the container."));
        }
        let mut slots = self.slots();
        if self.host.exiting.is_cancelled() {
            return Err(Error::Exiting.into());
        }
        let slot = slots.entry(reference.clone()).or_insert_with(|| self.start_task(reference));
        let posted = slot.commands.try_send(command);
        drop(slots);
        posted.map_err(|_| {
            let message = format!("{MAX_QUEUED_COMMANDS} calls already wait for the session");
            ApiError::new(ErrorCode::LimitExceeded, message, "Wait for them to return.")
        })
    }

    fn start_task(&self, reference: &SessionRef) -> Slot {
        let (commands, receiver) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let mailbox = Mailbox::new(self.clone(), reference.clone(), receiver);
        let task = Task { host: self.host.clone(), reference: reference.clone(), mailbox };
        tokio::spawn(task.serve().instrument(tracing::info_span!("session", session = %reference)));
        Slot { commands, owned: None, live: None, has_seat: false }
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<SessionRef, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
