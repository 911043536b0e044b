//! The events of a session, as they are stored.

use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ApiError, Approval, CheckpointId, MessageId, PlanStep, Prompt, ToolCall, ToolResult,
    TurnResult, Usage,
    text::{MAX_EVENT_TEXT_BYTES, truncate_for_event},
};

/// The sequence number of an event in its log. As a cursor it is the last event that a reader has
/// seen, and zero is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seq(pub u64);

impl Seq {
    /// How far the numbers skip after a crash. A daemon cannot write this many events between two
    /// commits, and the numbers after 400,000 crashes still fit the integers of a JSON reader.
    const CRASH_SKIP: u64 = 10_000_000_000;

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// A number that a crashed daemon cannot have reached, if `self` is the last that it saved.
    pub fn after_crash(self) -> Self {
        Self((self.0 / Self::CRASH_SKIP).saturating_add(2).saturating_mul(Self::CRASH_SKIP))
    }
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SessionState {
    /// Its agent is starting for the first time.
    Starting,
    /// Its agent is working, or has a message to work on.
    Busy,
    /// Its agent waits for the answer to an approval.
    Waiting,
    /// Its agent is running and has nothing to do.
    Idle,
    /// It is taking its last checkpoint before it sleeps.
    Hibernating,
    /// It has no processes, and a message wakes it.
    Hibernated,
    /// Its files are being restored, or its agent is resuming.
    Waking,
    /// Its agent has ended or was stopped.
    Exited,
    /// Its agent or its daemon has crashed.
    Failed,
}

impl SessionState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Exited | Self::Failed)
    }

    /// Whether the session has no processes, and is not about to get any.
    pub fn is_at_rest(self) -> bool {
        self == Self::Hibernated || self.has_ended()
    }
}

/// What a rollback did to the conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollback {
    /// The checkpoint that the session went back to.
    pub to: CheckpointId,
    /// The labelled checkpoint that holds what the rollback replaced.
    pub saved_as: CheckpointId,
    /// The messages whose turns the conversation has lost, oldest first.
    pub undone: Vec<MessageId>,
    /// The messages whose turns an earlier rollback undid, and this one has brought back.
    pub redone: Vec<MessageId>,
}

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The agent wrote to its stdout. The bytes are stored raw, not as JSON.
    #[serde(skip)]
    Stdout(Bytes),
    /// The agent wrote to its stderr. The bytes are stored raw, not as JSON.
    #[serde(skip)]
    Stderr(Bytes),
    /// The session entered a state.
    State(SessionState),
    /// The agent's process ended. `cause` and `last_stderr` are empty unless it crashed or was killed.
    Exited { exit_code: i32, signal: i32, cause: String, last_stderr: String },
    /// A message was made durable. `images` is how many it carries.
    MessageAccepted {
        id: MessageId,
        text: String,
        #[serde(default)]
        images: u32,
    },
    /// A message was given to the agent. `delivery` counts from 1, and rises after each crash.
    /// `joined` is set if it went into the running turn of that message.
    MessageDelivered { id: MessageId, delivery: u32, joined: Option<MessageId> },
    /// A message's turn was saved, and the message was acknowledged.
    MessageRetired(TurnResult),
    /// The agent streamed a piece of its answer.
    Text(String),
    /// The agent streamed a piece of its reasoning.
    Reasoning(String),
    /// The agent made or changed its plan. This is the whole plan.
    Plan(Vec<PlanStep>),
    /// The agent called a tool.
    ToolCall(ToolCall),
    /// The running tool call `id` printed some more.
    ToolOutput { id: String, text: String },
    /// A tool call ended.
    ToolResult(ToolResult),
    /// A turn has ended, and used this much.
    Usage(Usage),
    /// The agent began to wait for a decision.
    Approval(Approval),
    /// The agent has stopped waiting for the approval `id`.
    ApprovalAnswered { id: String, allowed: bool, reason: String },
    /// The session went back to a checkpoint.
    RolledBack(Rollback),
    /// A checkpoint was made durable.
    Checkpoint(CheckpointId),
    /// A model call, a checkpoint or a wake failed.
    Error(ApiError),
    /// The daemon did something that the user should know of.
    Notice(String),
    /// The proxy refused a connection.
    HostRefused { host: String, port: u16, reason: String },
    /// The session was claimed after a crash. Any events after `last_saved` were lost in it.
    Recovered { last_saved: Seq },
    /// The reader has seen events after `to` that a crash lost. This is never stored.
    #[serde(skip)]
    Rewind { to: Seq },
    /// The events that followed the reader's cursor are no longer kept. This is never stored.
    #[serde(skip)]
    Gap { after: Seq },
    /// A later release wrote an event that this one does not know. It stays in the log as it is,
    /// and readers pass over it.
    #[serde(untagged, skip_deserializing)]
    Unknown(Value),
}

impl Event {
    pub fn accepted(id: MessageId, prompt: &Prompt) -> Self {
        let text = truncate_for_event(prompt.text.clone());
        Self::MessageAccepted { id, text, images: prompt.images.len() as u32 }
    }

    /// Leaves out the steps that would take the plan's text past what an event may hold.
    pub fn plan(mut steps: Vec<PlanStep>) -> Self {
        let mut bytes = 0;
        steps.retain(|step| {
            bytes += size_of::<PlanStep>() + step.text.len();
            bytes <= MAX_EVENT_TEXT_BYTES
        });
        Self::Plan(steps)
    }

    /// Reads a stored event. Any JSON value that is not a known event is an unknown one.
    pub fn from_json(value: Value) -> Self {
        Self::deserialize(&value).unwrap_or(Self::Unknown(value))
    }
}

/// An event with its place in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogEntry {
    pub seq: Seq,
    pub time: SystemTime,
    pub event: Event,
}
