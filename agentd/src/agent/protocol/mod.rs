//! Follows the talk between a session and its agent. It is a pure state machine: bytes and
//! commands go in, and the caller carries out the actions that come back, in order.

mod effects;
mod handshake;

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use self::effects::Dialog;
use self::handshake::Handshake;
use super::lines::{self, Line};
use super::record::Record;
use super::rule::Stream;
use super::template::{JsonTemplate, Scope};
use super::{Captures, Mode, Profile, Start};

/// Something to do, or to know.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Action {
    /// The agent's output, byte for byte, but for the replies to the handshake.
    Stdout(Bytes),
    /// Bytes for the agent's stdin.
    Write(Bytes),
    /// The agent takes messages.
    Ready,
    /// A turn is running, or a request is unanswered.
    Busy,
    /// Neither is so any more.
    Settled,
    /// A streamed piece of an answer.
    Text(String),
    /// The agent runs a tool.
    ToolCall { name: String, arguments: String },
    /// The latest final answer. After an `Error` in the same turn, a retry has succeeded.
    Answer(String),
    /// A model call failed, or a message was rejected.
    Error(String),
    /// The agent waits for a decision.
    Approval { id: String, title: String, detail: String },
    /// It has stopped waiting for that one.
    ApprovalClosed { id: String },
    /// In place of `Ready`: the agent did not resume the captured conversation.
    Mismatch(String),
}

/// The state of the talk with one agent process.
#[derive(Debug)]
pub struct Protocol {
    profile: Arc<Profile>,
    mode: Mode,
    start: Start,
    home: PathBuf,
    captures: Captures,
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
    actions: Vec<Action>,
}

impl Protocol {
    /// Follows an agent that was launched with the same arguments.
    pub fn new(
        profile: Arc<Profile>,
        mode: Mode,
        start: Start,
        captures: Captures,
        home: &Path,
    ) -> Self {
        let start = profile.actual_start(start, &captures);
        let captures = if start == Start::Fresh { Captures::new() } else { captures };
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
    pub fn captures(&self) -> &Captures {
        self.handshake.expected().unwrap_or(&self.captures)
    }

    /// Begins the handshake. Without one the agent is ready at once.
    pub fn start(&mut self) -> Vec<Action> {
        self.handshake.request();
        self.finish()
    }

    /// Reads the agent's stdout, however it is cut. The `Stdout` actions come first.
    pub fn output(&mut self, bytes: Bytes) -> Vec<Action> {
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
        let shown = shown.into_iter().filter(|bytes| !bytes.is_empty()).map(Action::Stdout);
        shown.chain(self.finish()).collect()
    }

    /// The agent's stdout has closed.
    pub fn end(&mut self) -> Vec<Action> {
        let held = Bytes::from(mem::take(&mut self.held));
        if !held.is_empty() {
            self.actions.push(Action::Stdout(held));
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
    pub fn input(&mut self, bytes: &[u8]) -> Vec<Action> {
        if self.converses() {
            self.aborted_early = false;
            self.read_input(bytes);
        }
        self.finish()
    }

    /// Gives the agent a message: one turn.
    pub fn message(&mut self, text: &str) -> Vec<Action> {
        self.aborted_early = false;
        let profile = Arc::clone(&self.profile);
        match &profile.message {
            Some(template) if self.converses() => self.send(template, text),
            _ => {
                let line = format!("{}\n", text.strip_suffix('\n').unwrap_or(text));
                self.actions.push(Action::Write(line.into()));
            }
        }
        self.finish()
    }

    /// Cancels the open dialogs, which would block an abort, and then the turn if there is one.
    pub fn interrupt(&mut self) -> Vec<Action> {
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
        self.actions.push(Action::Write(line.clone()));
        self.read_input(&line);
    }

    /// Unlike `Action::Busy`, this leaves out a request that is only waiting for its answer.
    pub fn is_in_turn(&self) -> bool {
        self.in_turn
    }

    fn report_edge(&mut self) {
        let busy = self.in_turn || self.open_requests > 0 || self.handshake.is_repeating();
        match (mem::replace(&mut self.busy, busy), busy) {
            (false, true) => self.actions.push(Action::Busy),
            (true, false) => {
                self.aborted_early = false;
                // A dialog can time out without a word.
                self.close_dialogs();
                self.actions.push(Action::Settled);
            }
            _ => {}
        }
    }

    fn finish(&mut self) -> Vec<Action> {
        self.advance_handshake();
        self.report_edge();
        mem::take(&mut self.actions)
    }
}
