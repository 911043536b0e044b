//! A message to an agent, and what comes of its turn.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Usage;

/// How much of a message stands for it in a list.
const PREVIEW_BYTES: usize = 256;

/// A message's id within its session. It is the number of the message's journal record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MessageId(pub u64);

impl MessageId {
    /// Stands for the one task of a print or json session, which has no record.
    pub const TASK: Self = Self(0);

    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("msg_")?.parse().ok().map(Self)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "msg_{}", self.0)
    }
}

/// What a message says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Prompt {
    /// The size of the text and the images, as they are stored.
    pub fn size(&self) -> usize {
        self.text.len() + self.images.iter().map(|image| image.base64.len()).sum::<usize>()
    }

    /// The first bytes of the text.
    pub fn preview(&self) -> String {
        self.text[..self.text.floor_char_boundary(PREVIEW_BYTES)].to_owned()
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }
}

/// A picture in a message. Every agent's protocol takes it as base64, so it is kept in that form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    pub base64: String,
}

/// How a message's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TurnOutcome {
    /// The agent finished the turn.
    Done,
    /// The turn was cancelled.
    Interrupted,
    /// The agent reported an error, or crashed on every delivery of the message.
    Failed,
}

/// Why a message's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TurnCause {
    /// The agent had nothing more to do.
    Completed,
    /// A model call failed, or the agent rejected the message.
    Error,
    /// The session crashed on every delivery of the message.
    Crash,
    /// A client interrupted the turn.
    Interrupt,
    /// The session reached a limit of its budget.
    Budget,
    /// An approval stayed open for too long.
    Timeout,
    /// A client forced the session to sleep.
    Hibernate,
    /// A client stopped the session.
    Stop,
    /// The daemon was exiting.
    Shutdown,
    /// The agent's process ended.
    Exit,
    /// A client took the message back before it was delivered.
    Withdrawn,
}

/// What came of one message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnResult {
    pub id: MessageId,
    pub outcome: TurnOutcome,
    /// The agent's final answer. It is empty if there was none.
    pub answer: String,
    /// Why the turn failed, or which limit ended it. It is empty otherwise.
    pub error: String,
    /// None if the first release stored the result.
    #[serde(default)]
    pub cause: Option<TurnCause>,
    #[serde(default, skip_serializing_if = "Usage::is_empty")]
    pub usage: Usage,
}

impl TurnResult {
    /// The result of a message that has no answer.
    pub fn unanswered(id: MessageId, outcome: TurnOutcome, cause: Option<TurnCause>) -> Self {
        let usage = Usage::default();
        Self { id, outcome, answer: String::new(), error: String::new(), cause, usage }
    }
}
