//! The exchange that tells when an agent is ready, and whether it resumed the right conversation.
//! A rule can run it again, to refresh the captured values.

use std::{mem, sync::Arc};

use agentd_types::ResumeState;

use super::{AgentEvent, Protocol};
use crate::{Start, record::Record};

#[derive(Debug)]
pub(super) struct Handshake {
    /// The captures that the agent was started with, until it has proved that it keeps them.
    expected: Option<ResumeState>,
    requested: bool,
    progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Idle,
    /// The step with this index is the next to send.
    Next(usize),
    /// The step with this index has had no reply yet.
    Awaiting(usize),
    Failed,
}

impl Handshake {
    pub fn expecting(captures: ResumeState) -> Self {
        Self { expected: Some(captures), requested: false, progress: Progress::Idle }
    }

    pub fn request(&mut self) {
        self.requested = true;
    }

    pub fn expected(&self) -> Option<&ResumeState> {
        self.expected.as_ref()
    }

    pub fn awaits_reply(&self) -> bool {
        matches!(self.progress, Progress::Awaiting(_))
    }

    /// While this holds the captures may be stale, so the session must not be saved as settled.
    pub fn is_repeating(&self) -> bool {
        self.expected.is_none() && self.progress != Progress::Idle
    }
}

impl Protocol {
    /// Moves past the current step if `record` is its reply.
    pub(super) fn take_reply(&mut self, record: &Record) -> bool {
        let Progress::Awaiting(index) = self.handshake.progress else { return false };
        let reply = self.profile.handshake.get(index).and_then(|step| step.reply.as_ref());
        let is_reply = reply.is_some_and(|reply| reply.matches(record));
        if is_reply {
            self.handshake.progress = Progress::Next(index + 1);
        }
        is_reply
    }

    /// Sends every step that can be sent.
    pub(super) fn advance_handshake(&mut self) {
        loop {
            self.handshake.progress = match self.handshake.progress {
                Progress::Idle if mem::take(&mut self.handshake.requested) => Progress::Next(0),
                Progress::Next(index) => match self.take_step(index) {
                    Some(progress) => progress,
                    None => return,
                },
                _ => return,
            };
        }
    }

    /// Returns `None` if the step has to wait for the end of the user's line.
    fn take_step(&mut self, index: usize) -> Option<Progress> {
        let profile = Arc::clone(&self.profile);
        let Some(step) = profile.handshake.get(index).filter(|_| self.converses()) else {
            return Some(self.conclude());
        };
        if step.only.as_ref().is_some_and(|starts| !starts.contains(&self.start)) {
            return Some(Progress::Next(index + 1));
        }
        if self.input.has_begun() {
            return None;
        }
        let line = self.render(&step.send, "", None);
        self.actions.push(AgentEvent::Write(line.into()));
        Some(step.reply.as_ref().map_or(Progress::Next(index + 1), |_| Progress::Awaiting(index)))
    }

    fn conclude(&mut self) -> Progress {
        let Some(expected) = &self.handshake.expected else { return Progress::Idle };
        let mut kept = self.profile.resumption(self.start).into_iter().flat_map(|it| &it.keeps);
        if let Some(name) = kept.find(|name| expected.get(*name) != self.captures.get(*name)) {
            let show =
                |it: &ResumeState| it.get(name).map_or("unset".into(), |it| format!("{it:?}"));
            self.actions.push(AgentEvent::Mismatch(format!(
                "the agent did not resume the saved conversation: `{name}` was {} and is {}",
                show(expected),
                show(&self.captures),
            )));
            return Progress::Failed;
        }
        self.handshake.expected = None;
        self.actions.push(AgentEvent::Ready);
        Progress::Idle
    }

    /// An agent that is to carry a conversation elsewhere has no blank one to fall back on: when
    /// the original is missing, it exits.
    pub(super) fn abandon_handshake(&mut self) {
        let unproved = self.handshake.expected.is_some() && self.handshake.awaits_reply();
        if unproved && self.start == Start::Moved {
            self.handshake.progress = Progress::Failed;
            let reason = "the agent ended before it had opened the saved conversation";
            self.actions.push(AgentEvent::Mismatch(reason.into()));
        }
    }
}
