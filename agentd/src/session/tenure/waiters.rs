//! The callers whose answer depends on something that has yet to happen.

use agentd_types::{ApiError, MessageId, Retired, State};

use crate::session::{Command, Receipt, Taken, command::Reply, error::Error};

#[derive(Default)]
pub struct Waiters {
    /// Sent a message, and wait to hear that the session is awake.
    senders: Vec<(MessageId, Reply<Receipt>)>,
    /// Sent a message, and wait for its turn to end.
    listeners: Vec<(MessageId, Reply<Receipt>)>,
    /// Announced only once the log and the state show it, so that a sender finds them up to date.
    pub retired: Vec<Retired>,
    pub restorers: Vec<Reply<()>>,
    /// Wait for the release, in whatever state.
    pub stoppers: Vec<Reply<()>>,
    pub sleepers: Vec<Reply<Taken>>,
    /// Restores that can begin only once the session is asleep.
    pub after_sleep: Vec<Command>,
}

impl Waiters {
    pub fn add_sender(&mut self, id: MessageId, wait: bool, reply: Reply<Receipt>) {
        let list = if wait { &mut self.listeners } else { &mut self.senders };
        list.retain(|(_, reply)| reply.is_awaited());
        list.push((id, reply));
    }

    /// The agent is ready, and there is a base to come back to.
    pub fn awake(&mut self) {
        receipt(self.senders.drain(..), None, None);
        self.restorers.drain(..).for_each(|reply| reply.send(Ok(())));
    }

    pub fn announce_retired(&mut self) {
        for retired in self.retired.drain(..) {
            for list in [&mut self.senders, &mut self.listeners] {
                receipt(list.extract_if(.., |(id, _)| *id == retired.id), Some(&retired), None);
            }
        }
    }

    /// A checkpoint failed, and the session goes on.
    pub fn not_saved(&mut self, failure: &ApiError) {
        receipt(self.senders.drain(..), None, Some(failure));
        self.refuse_sleep(failure);
    }

    pub fn refuse_sleep(&mut self, failure: &ApiError) {
        self.sleepers.drain(..).for_each(|reply| reply.refuse(failure.clone()));
        self.after_sleep.drain(..).for_each(|command| command.refuse(failure.clone()));
    }

    /// The session is released in `state`, with `base` to wake from.
    pub fn released(&mut self, state: State, base: Option<Taken>, failure: Option<ApiError>) {
        self.stoppers.drain(..).for_each(|reply| reply.send(Ok(())));
        if let Some(base) = base.filter(|_| state == State::Hibernated) {
            self.sleepers.drain(..).for_each(|reply| reply.send(Ok(base.clone())));
        }
        let left = failure.clone().unwrap_or_else(|| Error::LeftPending(state).into());
        receipt(self.senders.drain(..).chain(self.listeners.drain(..)), None, Some(&left));
        self.refuse_all(&failure.unwrap_or_else(|| Error::NotRunning(state).into()));
    }

    /// Nothing that they wait for will happen here. A sender can try again with its key.
    pub fn refuse_all(&mut self, failure: &ApiError) {
        self.announce_retired();
        self.refuse_sleep(failure);
        for (_, reply) in self.senders.drain(..).chain(self.listeners.drain(..)) {
            reply.refuse(failure.clone());
        }
        for reply in self.restorers.drain(..).chain(self.stoppers.drain(..)) {
            reply.refuse(failure.clone());
        }
    }
}

fn receipt(
    senders: impl Iterator<Item = (MessageId, Reply<Receipt>)>,
    retired: Option<&Retired>,
    failure: Option<&ApiError>,
) {
    for (id, reply) in senders {
        reply.send(Ok(Receipt { id, retired: retired.cloned(), wake_failure: failure.cloned() }));
    }
}
