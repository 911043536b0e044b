//! Turns what the agent prints, and the way it ends, into events and inputs.

use std::mem;

use agentd_sandbox::Refusal;
use bytes::Bytes;
use futures_util::FutureExt;
use nix::sys::signal::Signal;

use super::{Finish, Run, turn::Turn};
use crate::{
    agent::{Action, Start},
    failure::{Code, Failure},
    log::{Approval, Event, MessageId, clip},
    metrics::{self, Operation, TurnEnd},
    process::Exit,
    session::{
        Approve,
        error::Error,
        machine::{Ending, Input, READY_TIMEOUT},
    },
};

/// How much of stderr an exit event repeats.
const LAST_STDERR_BYTES: usize = 4096;

/// Comes before the agent's last line in the cause of a crash.
const LAST_WORDS: &str = ", after writing ";

/// A failure's cause as the daemon's log may have it: an agent can print a secret as it dies.
pub fn without_last_words(cause: &str) -> &str {
    cause.split_once(LAST_WORDS).map_or(cause, |(how, _)| how)
}

/// What the agent has said that is needed again.
#[derive(Default)]
pub struct Transcript {
    pub answer: String,
    pub error: Option<String>,
    pub turn: Turn,
    last_stderr: Vec<u8>,
    /// Why the conversation that it resumed is not the session's.
    mismatch: Option<String>,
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
        let actions = self.protocol.output(bytes);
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

    pub(super) fn on_refusal(&mut self, Refusal { host, port, reason, .. }: Refusal) {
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
        while let Some(refusal) = self.sandbox.refusal().now_or_never() {
            self.on_refusal(refusal);
        }
    }

    pub(super) fn act_on(&mut self, actions: Vec<Action>) {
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
    fn follow_turn(&mut self, action: &Action) {
        let Transcript { turn, error, .. } = &mut self.transcript;
        match action {
            Action::ToolCall { name, .. } => turn.note_tool_call(name),
            // A short turn can begin and end within one read.
            Action::Answer(_) => turn.begin(None),
            Action::Error(_) => metrics::failure(Operation::Turn, Code::ModelFailed),
            Action::Settled if turn.message().is_none() => {
                turn.end(if error.is_some() { TurnEnd::Failed } else { TurnEnd::Done });
            }
            _ => {}
        }
    }

    fn interpret(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Stdout(bytes) => return Some(Event::Stdout(bytes)),
            Action::Text(text) => return Some(Event::Text(clip(text))),
            Action::ToolCall { name, arguments } => {
                return Some(Event::ToolCall { name: clip(name), arguments: clip(arguments) });
            }
            Action::Write(bytes) => self.stdin.write(bytes),
            Action::Ready => self.on_ready(),
            Action::Busy => self.inputs.push_back(Input::Busy),
            Action::Settled => {
                self.tenure.touch();
                self.inputs.push_back(Input::Settled);
            }
            Action::Answer(text) => {
                (self.transcript.answer, self.transcript.error) = (clip(text), None)
            }
            Action::Error(text) => {
                let text = self.transcript.error.insert(clip(text));
                let fix = "Check the provider's key, the model's name and the network.";
                return Some(Event::Error(Failure::new(Code::ModelFailed, text, fix)));
            }
            Action::Approval { id, title, .. } if self.tenure.spec.approve == Approve::Never => {
                let denial = self.protocol.answer(&id, false);
                self.act_on(denial.unwrap_or_default());
                return Some(Event::Notice(format!("denied by --approve never: {}", clip(title))));
            }
            Action::Approval { id, title, detail } => {
                let approval = Approval { id, title: clip(title), detail: clip(detail) };
                self.tenure.status.send_modify(|status| status.approvals.push(approval.clone()));
                self.inputs.push_back(Input::Waiting(true));
                return Some(Event::Approval(approval));
            }
            Action::ApprovalClosed { id } => {
                self.tenure
                    .status
                    .send_modify(|status| status.approvals.retain(|open| open.id != id));
                self.inputs
                    .push_back(Input::Waiting(!self.tenure.status.borrow().approvals.is_empty()));
            }
            Action::Mismatch(cause) => {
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

    pub(super) fn on_exit(&mut self, exit: Exit) {
        // Its last lines may end the turn.
        self.drain();
        self.inputs.push_back(Input::AgentEnded { success: matches!(exit, Exit::Code(0)) });
        self.exit = Some(exit);
    }

    /// Returns why the agent crashed, if it did.
    pub(super) fn record_exit(&mut self, finish: &Finish) -> Option<Failure> {
        let failure = self.log_exit(finish);
        if let Some(failure) = &failure {
            let is_waking = self.tenure.waking_since.is_some();
            metrics::failure(
                if is_waking { Operation::Wake } else { Operation::Agent },
                failure.code,
            );
        }
        if !matches!(finish, Finish::Ended(Ending::Ended { retire: Some(_), .. })) {
            let end = if failure.is_some() { TurnEnd::Crashed } else { TurnEnd::Interrupted };
            self.transcript.turn.end(end);
        }
        failure
    }

    /// Logs the agent's end, unless it only went to sleep.
    fn log_exit(&mut self, finish: &Finish) -> Option<Failure> {
        let (exit_code, signal, how) = describe(self.exit.as_ref());
        let stderr = String::from_utf8_lossy(&self.transcript.last_stderr).into_owned();
        let said = stderr.lines().rfind(|line| !line.trim().is_empty());
        let cause = said.map_or(how.clone(), |line| format!("{how}{LAST_WORDS}{:?}", line.trim()));
        let error = match finish {
            Finish::Ended(Ending::Hibernated) | Finish::Lost => return None,
            Finish::Ended(Ending::NeverReady { invited: false }) => {
                let cause = match self.exit {
                    None => format!("it gave no answer within {} s", READY_TIMEOUT.as_secs()),
                    Some(_) => cause,
                };
                if !matches!(self.start, Start::Fresh) {
                    let cause = self.transcript.mismatch.take().unwrap_or(cause);
                    return Some(Error::NotResumed(cause).into());
                }
                Some(Error::NotStarted(cause))
            }
            Finish::Ended(Ending::CrashedInTurn | Ending::Ended { crashed: true, .. }) => {
                Some(Error::Crashed(cause))
            }
            _ if matches!(self.exit, Some(Exit::Lost(_))) => Some(Error::Crashed(cause)),
            _ => None,
        };
        tracing::info!(exit_code, "agent ended");
        self.tenure.describe(|summary| summary.exit_code = Some(exit_code));
        // A one-shot run has no crashed state, but its signal needs explaining all the same.
        let was_killed = signal != 0 && self.exit.is_some() && !self.machine.exit_was_invited();
        let (cause, last_stderr) =
            if error.is_some() || was_killed { (how, stderr) } else { Default::default() };
        self.tenure.log.push(Event::Exited { exit_code, signal, cause, last_stderr });
        error.map(Failure::from)
    }
}

/// The exit status as a shell gives it, the signal, and both in words. An agent that had not ended
/// was killed by the sweep.
fn describe(exit: Option<&Exit>) -> (i32, i32, String) {
    let killed = Signal::SIGKILL as i32;
    match exit {
        Some(&Exit::Code(code)) => (code, 0, format!("it exited with status {code}")),
        Some(&Exit::Signal(number)) => {
            let name =
                Signal::try_from(number).map_or(format!("signal {number}"), |s| s.to_string());
            let hint = if number == killed { ", as happens when memory runs out" } else { "" };
            (128 + number, number, format!("it was killed by {name}{hint}"))
        }
        Some(Exit::Lost(cause)) => (128 + killed, killed, cause.clone()),
        None => (128 + killed, killed, "it was killed by the daemon".into()),
    }
}
