//! Turns what the agent prints into events and inputs.

use std::mem;

use agentd_adapters::AgentEvent;
use agentd_sandbox::RefusedConnection;
use agentd_types::{ApiError, Approval, Approve, ErrorCode, Event, MessageId, clip};
use bytes::Bytes;
use futures_util::FutureExt;

use super::{Finish, Run, turn::Turn};
use crate::{
    metrics::{self, Operation, TurnEnd},
    session::machine::{Ending, Input},
};

/// How much of stderr an exit event repeats.
const LAST_STDERR_BYTES: usize = 4096;
/// How runtimes word a write to a full disk. The space may be back before the daemon could look.
const OUT_OF_SPACE: [&str; 4] =
    ["ENOSPC", "EDQUOT", "No space left on device", "Disk quota exceeded"];
/// A whole line comes at once if it was held back, and an event must fit in a gRPC message.
const MAX_STDOUT_BYTES: usize = 1 << 20;

/// What the agent has said that is needed again.
#[derive(Default)]
pub struct Transcript {
    pub answer: String,
    pub error: Option<String>,
    pub turn: Turn,
    pub last_stderr: Vec<u8>,
    /// Why the conversation that it resumed is not the session's.
    pub mismatch: Option<String>,
}

impl Transcript {
    pub fn start_turn(&mut self, message: MessageId) {
        self.turn.begin(Some(message));
        (self.answer, self.error) = Default::default();
    }
}

impl Run<'_> {
    pub(super) fn on_stdout(&mut self, bytes: Bytes) {
        metrics::output(bytes.len());
        let actions = self.protocol.read_output(bytes);
        self.act_on(actions);
        self.note_output();
    }

    pub(super) fn on_stderr(&mut self, bytes: Bytes) {
        metrics::output(bytes.len());
        let tail = &mut self.transcript.last_stderr;
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(LAST_STDERR_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(LAST_STDERR_BYTES));
        self.tenure.log.push(Event::Stderr(bytes));
        self.note_output();
    }

    pub(super) fn on_refusal(
        &mut self,
        RefusedConnection { host, port, reason, .. }: RefusedConnection,
    ) {
        tracing::info!(host, port, "connection refused");
        self.tenure.log.push(Event::HostRefused { host, port, reason });
    }

    fn note_output(&mut self) {
        if !self.profile.has_turns() {
            self.inputs.push_back(Input::Activity);
        }
    }

    pub(super) fn drain(&mut self) {
        let (stdout, stderr) = (self.stdout.drain(), self.stderr.drain());
        if !stdout.is_empty() {
            self.on_stdout(stdout);
        }
        if !stderr.is_empty() {
            self.on_stderr(stderr);
        }
        while let Some(refusal) = self.live.sandbox.next_refused_connection().now_or_never() {
            self.on_refusal(refusal);
        }
    }

    pub(super) fn act_on(&mut self, actions: Vec<AgentEvent>) {
        for action in actions {
            self.follow_turn(&action);
            if let Some(event) = self.interpret(action) {
                self.tenure.log.push(event);
            }
        }
        if self.protocol.is_in_turn() {
            self.transcript.turn.begin(None);
        }
    }

    /// A message's turn ends when its outcome is known, in `retired`.
    fn follow_turn(&mut self, action: &AgentEvent) {
        let Transcript { turn, error, .. } = &mut self.transcript;
        match action {
            AgentEvent::ToolCall { name, .. } => turn.note_tool_call(name),
            // A short turn can begin and end within one read.
            AgentEvent::Answer(_) => turn.begin(None),
            AgentEvent::Error(_) => metrics::failure(Operation::Turn, ErrorCode::ModelFailed),
            AgentEvent::Settled if turn.message().is_none() => {
                turn.end(if error.is_some() { TurnEnd::Failed } else { TurnEnd::Done });
            }
            _ => {}
        }
    }

    fn interpret(&mut self, action: AgentEvent) -> Option<Event> {
        match action {
            AgentEvent::Stdout(bytes) => {
                for piece in bytes.chunks(MAX_STDOUT_BYTES) {
                    self.tenure.log.push(Event::Stdout(bytes.slice_ref(piece)));
                }
            }
            AgentEvent::Text(text) => return Some(Event::Text(clip(text))),
            AgentEvent::ToolCall { name, arguments } => {
                return Some(Event::ToolCall { name: clip(name), arguments: clip(arguments) });
            }
            AgentEvent::Write(bytes) => self.stdin.write(bytes),
            AgentEvent::Ready => self.on_ready(),
            AgentEvent::Busy => self.inputs.push_back(Input::Busy),
            AgentEvent::Settled => {
                self.tenure.touch();
                self.inputs.push_back(Input::Settled);
            }
            AgentEvent::Answer(text) => {
                (self.transcript.answer, self.transcript.error) = (clip(text), None)
            }
            AgentEvent::Error(text) => {
                let text = self.transcript.error.insert(clip(text));
                let mut fix = "Check the provider's key, the model's name and the network.";
                if OUT_OF_SPACE.iter().any(|words| text.contains(words)) {
                    self.inputs.push_back(Input::OutOfSpace);
                    fix = "Free space in the workspace and the state directory.";
                }
                return Some(Event::Error(ApiError::new(ErrorCode::ModelFailed, text, fix)));
            }
            AgentEvent::Approval { id, title, .. }
                if self.tenure.spec.approve == Approve::Never =>
            {
                let denial = self.protocol.answer_approval(&id, false);
                self.act_on(denial.unwrap_or_default());
                return Some(Event::Notice(format!("denied by --approve never: {}", clip(title))));
            }
            AgentEvent::Approval { id, title, detail } => {
                let approval = Approval { id, title: clip(title), detail: clip(detail) };
                self.tenure.status.send_modify(|status| status.approvals.push(approval.clone()));
                self.inputs.push_back(Input::Waiting(true));
                return Some(Event::Approval(approval));
            }
            AgentEvent::ApprovalClosed { id } => {
                self.tenure
                    .status
                    .send_modify(|status| status.approvals.retain(|open| open.id != id));
                self.inputs
                    .push_back(Input::Waiting(!self.tenure.status.borrow().approvals.is_empty()));
            }
            AgentEvent::Mismatch(cause) => {
                self.transcript.mismatch = Some(cause);
                self.finish = Some(Finish::Ended(Ending::NeverReady { invited: false }));
            }
        }
        None
    }

    fn on_ready(&mut self) {
        self.is_ready = true;
        if let Some(since) = self.tenure.waking_since.take() {
            metrics::wake(since.elapsed());
        }
        self.inputs.push_back(Input::Ready);
        self.tenure.describe(|summary| summary.last_failure = None);
        for (typed, reply) in mem::take(&mut self.early_input) {
            self.pass_on(&typed, reply);
        }
    }
}
