//! The events of a session, as they are stored.

use std::{fmt, time::SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{ApiError, CheckpointId};

/// The longest text in one event. The agent's whole output is still in its `Stdout` events.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// An event's place in the log. As a cursor, the last event seen; zero is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seq(pub u64);

impl Seq {
    /// More events than a daemon can write between two commits, yet few enough that 400,000
    /// crashes stay within the integers of a JSON reader.
    const SKIP: u64 = 10_000_000_000;

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// A number that a crashed daemon, last known to be at `self`, cannot have reached.
    pub fn far_ahead(self) -> Self {
        Self((self.0 / Self::SKIP).saturating_add(2).saturating_mul(Self::SKIP))
    }
}

/// A message's id within its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageId(pub u64);

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "msg_{}", self.0)
    }
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Starting,
    Busy,
    Waiting,
    Idle,
    Hibernating,
    Hibernated,
    Waking,
    Exited,
    Failed,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Exited | Self::Failed)
    }
}

/// How a message's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Interrupted,
    Failed,
}

/// A message that has left the inbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retired {
    pub id: MessageId,
    pub outcome: Outcome,
    pub answer: String,
    pub error: String,
}

/// A question that the agent waits on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub title: String,
    pub detail: String,
}

/// Something that happened. `event.proto` describes each kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    #[serde(skip)]
    Stdout(Bytes),
    #[serde(skip)]
    Stderr(Bytes),
    State(State),
    Exited {
        exit_code: i32,
        signal: i32,
        cause: String,
        last_stderr: String,
    },
    MessageAccepted {
        id: MessageId,
        text: String,
    },
    MessageDelivered {
        id: MessageId,
        delivery: u32,
    },
    MessageRetired(Retired),
    Text(String),
    ToolCall {
        name: String,
        arguments: String,
    },
    Approval(Approval),
    Checkpoint(CheckpointId),
    Error(ApiError),
    Notice(String),
    HostRefused {
        host: String,
        port: u16,
        reason: String,
    },
    Recovered {
        last_saved: Seq,
    },
    /// Made for one reader and never stored.
    #[serde(skip)]
    Rewind {
        to: Seq,
    },
    /// Made for one reader and never stored.
    #[serde(skip)]
    Gap {
        after: Seq,
    },
}

/// An event in its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub seq: Seq,
    pub time: SystemTime,
    pub event: Event,
}

/// Cuts a text from the agent down to what an event may hold, and marks the cut.
pub fn clip(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push_str(" [cut]");
    }
    text
}
