//! Connects an agent's process to its adapter, and turns what comes of that into events.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use agentd_adapters::{Adapter, AgentEvent, Start};
use agentd_types::{
    ApiError, Approval, Approve, ErrorCode, Event, MessageId, Mode, Result, ResumeState, Spec,
    TerminalSize, TurnOutcome, TurnResult, truncate_for_event,
};
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::{sync::oneshot, time::Instant};

use super::{
    activity::ActivityMonitor,
    exit::ExitDetails,
    launcher::SpawnedAgent,
    process::{AgentProcess, ProcessOutput},
    stdin::Stdin,
    turn::TurnTracker,
};
use crate::{
    metrics::{self, TurnEnd},
    process::ProcessExit,
    session::{
        error::SessionError,
        handle::{Reply, SandboxHandle, StdinChunk},
        state::Input,
    },
};

/// How much of the end of stderr an `Exited` event repeats.
const STDERR_TAIL_BYTES: usize = 4096;
/// The most output in one event. An adapter may release a very long line at once, and an event must
/// fit in a gRPC message.
const MAX_STDOUT_EVENT_BYTES: usize = 1 << 20;

/// What a runner tells the actor.
pub enum RunnerEvent {
    /// This belongs in the session's event log.
    Log(Event),
    /// The state machine must hear of this.
    Input(Input),
    /// The agent says that its turn has failed, and why.
    TurnError(String),
    /// The agent has resumed some other conversation, so its run must end.
    WrongConversation,
}

/// Follows one agent process. Its methods queue events, which `next_event` returns in order.
pub struct Runner {
    process: Box<dyn AgentProcess>,
    stdin: Stdin,
    adapter: Box<dyn Adapter>,
    start: Start,
    mode: Mode,
    approve: Approve,
    events: VecDeque<RunnerEvent>,
    is_ready: bool,
    /// The open approvals, oldest first.
    approvals: Arc<[Approval]>,
    turn: TurnTracker,
    /// Set for an interactive plain command, whose work can only be guessed at.
    activity: Option<ActivityMonitor>,
    /// A plain command's turn ends when it has read its message, which this reports.
    message_read: Option<oneshot::Receiver<Result<()>>>,
    stderr_tail: Vec<u8>,
    mismatch: Option<String>,
    /// None once it has completed.
    exit_future: Option<BoxFuture<'static, ProcessExit>>,
    exit: Option<ProcessExit>,
}

impl Runner {
    pub fn new(agent: SpawnedAgent, spec: &Spec, start: Start, idle_timeout: Duration) -> Self {
        let SpawnedAgent { process, stdin, adapter } = agent;
        let needs_monitor = spec.mode == Mode::Rpc && !adapter.has_turns();
        Self {
            exit_future: Some(process.exit()),
            process,
            stdin,
            adapter,
            start,
            mode: spec.mode,
            approve: spec.approve,
            events: VecDeque::new(),
            is_ready: false,
            approvals: Arc::default(),
            turn: TurnTracker::default(),
            activity: needs_monitor.then(|| ActivityMonitor::new(idle_timeout)),
            message_read: None,
            stderr_tail: Vec::new(),
            mismatch: None,
            exit: None,
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn sandbox(&self) -> Option<&Arc<SandboxHandle>> {
        self.process.sandbox()
    }

    /// Which conversation the agent was started with.
    pub fn start_kind(&self) -> Start {
        self.start
    }

    pub fn has_turns(&self) -> bool {
        self.adapter.has_turns()
    }

    /// Whether the agent has finished its handshake.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    pub fn approvals(&self) -> Arc<[Approval]> {
        self.approvals.clone()
    }

    pub fn resume_state(&self) -> &ResumeState {
        self.adapter.resume_state()
    }

    pub fn next_event(&mut self) -> Option<RunnerEvent> {
        self.events.pop_front()
    }

    /// Waits until the process does something, and queues the events for it. This is cancel-safe.
    ///
    /// Output is read only once `can_take_output` has completed. Until then it stays in the pipe,
    /// which makes the agent wait.
    pub async fn wait(&mut self, can_take_output: impl Future<Output = ()>) {
        let process = &mut self.process;
        let output = async {
            can_take_output.await;
            process.read().await
        };
        tokio::select! {
            output = output => self.handle_output(output),
            Some(exit) = OptionFuture::from(self.exit_future.as_mut()) => {
                self.exit_future = None;
                // The agent's last lines may end its turn, so they come before its exit.
                self.drain_output();
                self.notify(Input::AgentExited { success: exit == ProcessExit::Code(0) });
                self.exit = Some(exit);
            }
            Some(read) = OptionFuture::from(self.message_read.as_mut()) => {
                self.message_read = None;
                self.turn.set_error(read.ok().and_then(Result::err).map(|error| error.message));
                self.notify(Input::AgentSettled);
            }
        }
    }

    pub fn begin_handshake(&mut self) {
        let events = self.adapter.start();
        self.handle_agent_events(events);
    }

    /// Gives a print or json session its one task.
    pub fn send_task(&mut self, task: Option<&str>, keep_stdin_open: bool) {
        if let Some(task) = task {
            let events = self.adapter.send_message(task);
            self.handle_agent_events(events);
        }
        if !keep_stdin_open {
            self.stdin.close();
        }
    }

    /// Gives the agent a message from the queue.
    pub fn deliver(&mut self, id: MessageId, text: &str) {
        self.turn.begin_for_message(id);
        let events = self.adapter.send_message(text);
        self.handle_agent_events(events);
        if !self.has_turns() {
            let (reply, message_read) = Reply::channel();
            self.stdin.reply_when_read(reply);
            self.message_read = Some(message_read);
        }
    }

    /// Ends the turn of message `id`, and returns what came of it.
    pub fn finish_turn(&mut self, id: MessageId, outcome: TurnOutcome) -> TurnResult {
        self.turn.finish(id, outcome)
    }

    /// Ends a turn that no checkpoint will acknowledge.
    pub fn abandon_turn(&mut self, crashed: bool) {
        self.turn.end(if crashed { TurnEnd::Crashed } else { TurnEnd::Interrupted });
    }

    pub fn cancel_turn(&mut self) {
        let events = self.adapter.interrupt();
        self.handle_agent_events(events);
    }

    /// Writes a client's bytes to stdin, and replies once the pipe has taken them. Returns false if
    /// they were refused.
    pub fn write_stdin(&mut self, chunk: &StdinChunk, reply: Reply<()>) -> bool {
        let whole_lines = self.has_turns() && self.mode == Mode::Rpc;
        let bytes = match self.stdin.accept(chunk, whole_lines) {
            Ok(bytes) => bytes,
            Err(error) => {
                reply.refuse(error);
                return false;
            }
        };
        let events = self.adapter.observe_input(&bytes);
        self.stdin.write(bytes);
        self.handle_agent_events(events);
        if chunk.close {
            self.stdin.close();
        }
        self.stdin.reply_when_written(reply);
        self.notify(Input::Activity);
        true
    }

    /// Answers the approval with this id, or the oldest one if there is no id.
    pub fn answer_approval(&mut self, id: Option<&str>, allow: bool) -> Result<Approval> {
        let found = self.approvals.iter().find(|open| id.is_none_or(|id| id == open.id));
        let approval = found.cloned().ok_or(SessionError::NoApproval)?;
        let events = self.adapter.answer_approval(&approval.id, allow).ok_or_else(|| {
            let message = "the profile has no line that gives this answer";
            ApiError::invalid(message, "Answer on the agent's stdin.")
        })?;
        tracing::info!(id = ?approval.id, allow, "approval answered");
        self.handle_agent_events(events);
        Ok(approval)
    }

    pub async fn signal(&mut self, signal: i32) -> Result<()> {
        self.process.signal(signal).await
    }

    pub fn resize(&self, size: TerminalSize) -> Result<()> {
        self.process.resize(size)
    }

    /// When to call `check_activity`. None for an agent that says itself when it is busy.
    pub fn next_activity_check(&self) -> Option<Instant> {
        self.activity.as_ref().map(ActivityMonitor::next_check)
    }

    /// Looks for signs that a plain command is working.
    pub async fn check_activity(&mut self) {
        if let Some(activity) = &mut self.activity
            && activity.check(self.process.as_ref()).await
        {
            self.notify(Input::Activity);
        }
    }

    /// The sign of work that the last such check found.
    pub fn observed_work(&self) -> Option<&'static str> {
        self.activity.as_ref()?.work()
    }

    /// Kills every process of the session, and queues the events for the output that they left.
    pub async fn kill_all(&mut self) -> ExitDetails {
        self.process.kill_all().await;
        self.drain_output();
        let events = self.adapter.end_of_output();
        self.handle_agent_events(events);
        ExitDetails {
            exit: self.exit.clone(),
            start: self.start,
            stderr_tail: String::from_utf8_lossy(&self.stderr_tail).into_owned(),
            mismatch: self.mismatch.take(),
        }
    }

    fn drain_output(&mut self) {
        for output in self.process.drain() {
            self.handle_output(output);
        }
    }

    fn handle_output(&mut self, output: ProcessOutput) {
        match output {
            ProcessOutput::Stdout(bytes) => {
                metrics::output(bytes.len());
                let events = self.adapter.read_output(bytes);
                self.handle_agent_events(events);
            }
            ProcessOutput::Stderr(bytes) => {
                metrics::output(bytes.len());
                let tail = &mut self.stderr_tail;
                tail.extend_from_slice(&bytes[bytes.len().saturating_sub(STDERR_TAIL_BYTES)..]);
                tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
                self.log(Event::Stderr(bytes));
            }
            ProcessOutput::Refused(refused) => {
                tracing::info!(host = refused.host, port = refused.port, "connection refused");
                let event = Event::HostRefused {
                    host: refused.host,
                    port: refused.port,
                    reason: refused.reason,
                };
                return self.log(event);
            }
        }
        if !self.has_turns() {
            self.notify(Input::Activity);
        }
    }

    fn handle_agent_events(&mut self, events: Vec<AgentEvent>) {
        for event in events {
            self.handle_agent_event(event);
        }
        if self.adapter.is_in_turn() {
            self.turn.note_in_turn();
        }
    }

    fn handle_agent_event(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::Stdout(bytes) => {
                for piece in bytes.chunks(MAX_STDOUT_EVENT_BYTES) {
                    self.log(Event::Stdout(bytes.slice_ref(piece)));
                }
            }
            AgentEvent::Write(bytes) => self.stdin.write(bytes),
            AgentEvent::Ready => {
                self.is_ready = true;
                self.notify(Input::AgentReady);
            }
            AgentEvent::Busy => self.notify(Input::AgentBusy),
            AgentEvent::Settled => {
                self.turn.note_settled();
                self.notify(Input::AgentSettled);
            }
            AgentEvent::Text(text) => self.log(Event::Text(truncate_for_event(text))),
            AgentEvent::ToolCall { name, arguments } => {
                self.turn.note_tool_call(&name);
                let name = truncate_for_event(name);
                self.log(Event::ToolCall { name, arguments: truncate_for_event(arguments) });
            }
            AgentEvent::Answer(text) => self.turn.note_answer(truncate_for_event(text)),
            AgentEvent::Error(text) => {
                metrics::failure(metrics::Operation::Turn, ErrorCode::ModelFailed);
                let text = truncate_for_event(text);
                self.turn.set_error(Some(text.clone()));
                self.events.push_back(RunnerEvent::TurnError(text));
            }
            AgentEvent::Approval { id, title, detail } => {
                let title = truncate_for_event(title);
                self.open_approval(Approval { id, title, detail: truncate_for_event(detail) });
            }
            AgentEvent::ApprovalClosed { id } => {
                self.approvals =
                    self.approvals.iter().filter(|open| open.id != id).cloned().collect();
                self.notify(Input::ApprovalsChanged { any_open: !self.approvals.is_empty() });
            }
            AgentEvent::Mismatch(cause) => {
                self.mismatch = Some(cause);
                self.events.push_back(RunnerEvent::WrongConversation);
            }
        }
    }

    fn open_approval(&mut self, approval: Approval) {
        if self.approve == Approve::Never {
            let denial = self.adapter.answer_approval(&approval.id, false);
            self.handle_agent_events(denial.unwrap_or_default());
            self.log(Event::Notice(format!("denied by --approve never: {}", approval.title)));
            return;
        }
        self.approvals = self.approvals.iter().chain([&approval]).cloned().collect();
        self.notify(Input::ApprovalsChanged { any_open: true });
        self.log(Event::Approval(approval));
    }

    fn log(&mut self, event: Event) {
        self.events.push_back(RunnerEvent::Log(event));
    }

    fn notify(&mut self, input: Input) {
        self.events.push_back(RunnerEvent::Input(input));
    }
}
