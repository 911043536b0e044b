//! Finds a session's task, or starts one, and answers questions that need no task.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{mpsc, watch};
use tracing::Instrument;

use super::{
    Command, Creation, Host, Live, SessionRef, Status, command::Reply, create, error::Error,
    stored::Stored, task::Task, tenure::Tenure,
};
use crate::{
    disk::{cannot, unblock},
    failure::{Code, Failure, Result},
    log::{Log, State},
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
pub(super) enum Presence {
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

    /// The sessions that this daemon owns.
    pub fn held(&self) -> Vec<Status> {
        let slots = self.slots();
        let owned = slots.values().filter_map(|slot| slot.owned.as_ref());
        owned.map(|(status, _)| status.borrow().clone()).collect()
    }

    /// Starts to settle each session that left files in the state directory.
    pub async fn recover(&self) -> Result<()> {
        let directory = self.host.state.sessions();
        let references = unblock(move || -> Result<Vec<SessionRef>> {
            let entries = fs::read_dir(&directory).map_err(cannot("read", &directory))?;
            Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
        });
        for reference in references.await? {
            let (reply, result) = Reply::channel();
            self.post(&reference, Command::Recover(reply))?;
            tokio::spawn(async move {
                if let Ok(Err(failure)) = result.await {
                    tracing::warn!(session = %reference, %failure, "cannot recover");
                }
            });
        }
        Ok(())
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

    pub(super) fn changes(&self) -> watch::Receiver<bool> {
        self.changes.subscribe()
    }

    pub(super) fn presence(&self, reference: &SessionRef) -> Presence {
        match self.slots().get(reference).map(|slot| &slot.owned) {
            Some(Some((status, log))) => {
                Presence::Owned(Box::new(status.borrow().clone()), log.clone())
            }
            Some(None) => Presence::Task,
            None => Presence::Absent,
        }
    }

    /// The sessions that have a task.
    pub(super) fn tasks(&self) -> Vec<SessionRef> {
        self.slots().keys().cloned().collect()
    }

    pub(super) fn post(&self, reference: &SessionRef, command: Command) -> Result<()> {
        if self.host.is_enclosed() && self.host.enclosure_of(reference).is_none() {
            let message = "this daemon runs only the session that its container was made for";
            return Err(Failure::invalid(message, "Ask the daemon outside the container."));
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
            Failure::new(Code::LimitExceeded, message, "Wait for them to return.")
        })
    }

    fn start_task(&self, reference: &SessionRef) -> Slot {
        let (commands, receiver) = mpsc::channel(MAX_QUEUED_COMMANDS);
        let mailbox = Mailbox {
            registry: self.clone(),
            reference: reference.clone(),
            receiver,
            put_back: VecDeque::new(),
            has_left: false,
        };
        let task = Task { host: self.host.clone(), reference: reference.clone(), mailbox };
        tokio::spawn(task.serve().instrument(tracing::info_span!("session", session = %reference)));
        Slot { commands, owned: None, live: None, has_seat: false }
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<SessionRef, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A task's end of its slot.
pub(super) struct Mailbox {
    registry: Registry,
    reference: SessionRef,
    receiver: mpsc::Receiver<Command>,
    /// Comes before what is in the channel.
    put_back: VecDeque<Command>,
    has_left: bool,
}

impl Mailbox {
    pub async fn recv(&mut self) -> Option<Command> {
        match self.put_back.pop_front() {
            None => self.receiver.recv().await,
            command => command,
        }
    }

    pub fn put_back(&mut self, commands: impl Iterator<Item = Command>) {
        self.put_back.extend(commands);
    }

    /// The next command. If there is none the slot is given up, under the lock that posting takes,
    /// so that no command is left behind.
    pub fn next_or_leave(&mut self) -> Option<Command> {
        let mut slots = self.registry.slots();
        let command = self.put_back.pop_front().or_else(|| self.receiver.try_recv().ok());
        if command.is_none() {
            slots.remove(&self.reference);
            self.has_left = true;
        }
        command
    }

    /// Counts the session as awake until its command is done, unless too many are.
    pub fn take_seat(&self) -> Result<()> {
        let (mut slots, limit) = (self.registry.slots(), self.registry.host.settings.max_sessions);
        let others =
            slots.iter().filter(|(other, slot)| **other != self.reference && slot.is_awake());
        if others.count() >= limit {
            let message = format!("the limit of {limit} awake sessions is reached");
            let fix = "Hibernate or stop one, use another daemon, or raise --max-sessions.";
            return Err(Failure::new(Code::LimitExceeded, message, fix));
        }
        if let Some(slot) = slots.get_mut(&self.reference) {
            slot.has_seat = true;
        }
        Ok(())
    }

    /// Lets readers see a tenure's status and log, or sends them back to the store.
    pub fn show(&self, tenure: Option<&Tenure>) {
        if let Some(slot) = self.registry.slots().get_mut(&self.reference) {
            slot.owned = tenure.map(|tenure| (tenure.status.subscribe(), tenure.log.log()));
            slot.has_seat &= tenure.is_some();
        }
        self.registry.changes.send_modify(|has_owned| *has_owned |= tenure.is_some());
    }

    /// Lets calls into the session's sandbox, or no longer.
    pub fn open(&self, live: Option<Arc<Live>>) {
        if let Some(slot) = self.registry.slots().get_mut(&self.reference) {
            slot.live = live;
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // After a panic the next command gets a new task, which finds a session that has crashed.
        if !self.has_left {
            self.registry.slots().remove(&self.reference);
        }
        self.registry.changes.send_modify(|_| {});
    }
}
