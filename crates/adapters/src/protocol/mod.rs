//! Follows the talk between a session and its agent. It is a pure state machine: bytes and
//! commands go in, and the caller carries out the actions that come back, in order.

mod effects;
mod handshake;

use std::{
    mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use agentd_types::{Mode, ResumeState};
use bytes::Bytes;

use self::{effects::Dialog, handshake::Handshake};
use super::{
    Profile, Start,
    lines::{self, Line},
    record::Record,
    rule::Stream,
    template::{JsonTemplate, Scope},
};
use crate::{Adapter, AgentEvent};

/// The state of the talk with one agent process.
#[derive(Debug)]
pub struct Protocol {
    profile: Arc<Profile>,
    mode: Mode,
    start: Start,
    home: PathBuf,
    captures: ResumeState,
    handshake: Handshake,
    input: Line,
    output: Line,
    /// The start of an output line that may turn out to be a reply to the handshake.
    held: Vec<u8>,
    serial: u64,
    in_turn: bool,
    /// An abort that overtakes its turn does nothing, so it is sent again when the turn starts.
    aborted_early: bool,
    open_requests: u64,
    dialogs: Vec<Dialog>,
    /// What the caller was last told.
    busy: bool,
    actions: Vec<AgentEvent>,
}

impl Protocol {
    /// Follows an agent that was launched with the same arguments.
    pub fn new(
        profile: Arc<Profile>,
        mode: Mode,
        start: Start,
        captures: ResumeState,
        home: &Path,
    ) -> Self {
        let start = profile.actual_start(start, &captures);
        let captures = if start == Start::Fresh { ResumeState::new() } else { captures };
        Self {
            profile,
            mode,
            start,
            home: home.to_owned(),
            handshake: Handshake::expecting(captures.clone()),
            captures,
            input: Line::default(),
            output: Line::default(),
            held: Vec::new(),
            serial: 0,
            in_turn: false,
            aborted_early: false,
            open_requests: 0,
            dialogs: Vec::new(),
            busy: false,
            actions: Vec::new(),
        }
    }

    /// What to store with a checkpoint, and to give to the next launch.
    pub fn captures(&self) -> &ResumeState {
        self.handshake.expected().unwrap_or(&self.captures)
    }

    /// Begins the handshake. Without one the agent is ready at once.
    pub fn start(&mut self) -> Vec<AgentEvent> {
        self.handshake.request();
        self.finish()
    }

    /// Reads the agent's stdout, however it is cut. The `Stdout` actions come first.
    pub fn output(&mut self, bytes: Bytes) -> Vec<AgentEvent> {
        let mut shown = Vec::new();
        // Everything from `from` to `at` is yet to be shown.
        let (mut from, mut at) = (0, 0);
        let followed = if self.follows_output() { &bytes[..] } else { &[] };
        for piece in lines::pieces(followed) {
            let unseen = !self.output.has_begun() || !self.held.is_empty();
            let may_hide = unseen && self.handshake.awaits_reply();
            let withheld = if let Some(line) = self.output.push(piece) {
                let hidden = self.read_output(&Record::parse(&line), may_hide);
                if hidden {
                    self.held = Vec::new();
                }
                hidden
            } else if may_hide && !self.output.is_too_long() {
                self.held.extend_from_slice(piece);
                true
            } else {
                false
            };
            if withheld {
                shown.push(bytes.slice(from..at));
                from = at + piece.len();
            } else if !self.held.is_empty() {
                shown.push(mem::take(&mut self.held).into());
            }
            at += piece.len();
        }
        shown.push(bytes.slice(from..));
        let shown = shown.into_iter().filter(|bytes| !bytes.is_empty()).map(AgentEvent::Stdout);
        shown.chain(self.finish()).collect()
    }

    /// The agent's stdout has closed.
    pub fn end(&mut self) -> Vec<AgentEvent> {
        let held = Bytes::from(mem::take(&mut self.held));
        if !held.is_empty() {
            self.actions.push(AgentEvent::Stdout(held));
        }
        if self.output.has_begun()
            && let Some(line) = self.output.push(b"\n")
        {
            self.read_output(&Record::parse(&line), false);
        }
        self.close_dialogs();
        self.abandon_handshake();
        mem::take(&mut self.actions)
    }

    /// Observes bytes that the caller has written to the agent's stdin for the user.
    pub fn input(&mut self, bytes: &[u8]) -> Vec<AgentEvent> {
        if self.converses() {
            self.aborted_early = false;
            self.read_input(bytes);
        }
        self.finish()
    }

    /// Gives the agent a message: one turn.
    pub fn message(&mut self, text: &str) -> Vec<AgentEvent> {
        self.aborted_early = false;
        let profile = Arc::clone(&self.profile);
        match &profile.message {
            Some(template) if self.converses() => self.send(template, text),
            _ => {
                let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
                self.actions.push(AgentEvent::Write(line.into()));
            }
        }
        self.finish()
    }

    /// Cancels the open dialogs, which would block an abort, and then the turn if there is one.
    pub fn interrupt(&mut self) -> Vec<AgentEvent> {
        if self.converses() {
            self.cancel_dialogs();
            if self.busy {
                self.abort();
            }
        }
        self.finish()
    }

    fn abort(&mut self) {
        self.aborted_early = !self.in_turn;
        Arc::clone(&self.profile).interrupt.iter().for_each(|line| self.send(line, ""));
    }

    fn follows_output(&self) -> bool {
        self.mode != Mode::Print && self.profile.has_turns()
    }

    /// Whether the agent's stdin carries the protocol, and not just a task.
    fn converses(&self) -> bool {
        self.mode == Mode::Rpc && self.profile.has_turns()
    }

    /// Returns whether the line was a reply to the handshake.
    fn read_output(&mut self, record: &Record, may_hide: bool) -> bool {
        let ours = may_hide && self.take_reply(record);
        let users_requests = self.open_requests;
        self.apply_rules(Stream::Output, record);
        if ours {
            self.open_requests = users_requests;
        }
        if self.aborted_early && self.in_turn {
            self.abort();
        }
        self.advance_handshake();
        self.report_edge();
        ours
    }

    fn read_input(&mut self, bytes: &[u8]) {
        for piece in lines::pieces(bytes) {
            if let Some(line) = self.input.push(piece) {
                self.apply_rules(Stream::Input, &Record::parse(&line));
            }
        }
    }

    fn scope(&self) -> Scope<'_> {
        Scope { serial: self.serial, ..Scope::new(&self.home, &self.captures) }
    }

    fn render(&mut self, template: &JsonTemplate, given: &str, record: Option<&Record>) -> String {
        self.serial += 1;
        template.line(&Scope { given, record, ..self.scope() })
    }

    fn send(&mut self, template: &JsonTemplate, given: &str) {
        let line = self.render(template, given, None);
        self.write(line);
    }

    fn write(&mut self, mut line: String) {
        // The rest of a line that the user left unfinished may never come. Ours must not join it.
        if self.input.has_begun() {
            line.insert(0, '\n');
        }
        let line = Bytes::from(line);
        self.actions.push(AgentEvent::Write(line.clone()));
        self.read_input(&line);
    }

    /// Unlike `AgentEvent::Busy`, this leaves out a request that is only waiting for its answer.
    pub fn is_in_turn(&self) -> bool {
        self.in_turn
    }

    fn report_edge(&mut self) {
        let busy = self.in_turn || self.open_requests > 0 || self.handshake.is_repeating();
        match (mem::replace(&mut self.busy, busy), busy) {
            (false, true) => self.actions.push(AgentEvent::Busy),
            (true, false) => {
                self.aborted_early = false;
                // A dialog can time out without a word.
                self.close_dialogs();
                self.actions.push(AgentEvent::Settled);
            }
            _ => {}
        }
    }

    fn finish(&mut self) -> Vec<AgentEvent> {
        self.advance_handshake();
        self.report_edge();
        mem::take(&mut self.actions)
    }
}

impl Profile {
    /// The adapter for a process that was launched with the same arguments.
    pub fn adapter(
        self: &Arc<Self>,
        mode: Mode,
        start: Start,
        resume_state: ResumeState,
        home: &Path,
    ) -> Box<dyn Adapter> {
        Box::new(Protocol::new(self.clone(), mode, start, resume_state, home))
    }
}

impl Adapter for Protocol {
    fn start(&mut self) -> Vec<AgentEvent> {
        Protocol::start(self)
    }

    fn read_output(&mut self, bytes: Bytes) -> Vec<AgentEvent> {
        self.output(bytes)
    }

    fn end_of_output(&mut self) -> Vec<AgentEvent> {
        self.end()
    }

    fn observe_input(&mut self, bytes: &[u8]) -> Vec<AgentEvent> {
        self.input(bytes)
    }

    fn send_message(&mut self, text: &str) -> Vec<AgentEvent> {
        self.message(text)
    }

    fn interrupt(&mut self) -> Vec<AgentEvent> {
        Protocol::interrupt(self)
    }

    fn answer_approval(&mut self, id: &str, allow: bool) -> Option<Vec<AgentEvent>> {
        self.answer(id, allow)
    }

    fn has_turns(&self) -> bool {
        self.profile.has_turns()
    }

    fn is_in_turn(&self) -> bool {
        Protocol::is_in_turn(self)
    }

    fn resume_state(&self) -> &ResumeState {
        self.captures()
    }
}
