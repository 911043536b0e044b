//! A task's end of its slot in the registry.

use std::{collections::VecDeque, sync::Arc};

use agentd_types::{ApiError, ErrorCode, Result, SessionRef};
use tokio::sync::mpsc;

use super::Registry;
use crate::session::{Command, Live, tenure::Tenure};

pub struct Mailbox {
    registry: Registry,
    reference: SessionRef,
    receiver: mpsc::Receiver<Command>,
    /// Comes before what is in the channel.
    put_back: VecDeque<Command>,
    has_left: bool,
}

impl Mailbox {
    pub(super) fn new(
        registry: Registry,
        reference: SessionRef,
        receiver: mpsc::Receiver<Command>,
    ) -> Self {
        Self { registry, reference, receiver, put_back: VecDeque::new(), has_left: false }
    }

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
            return Err(ApiError::new(ErrorCode::LimitExceeded, message, fix));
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
