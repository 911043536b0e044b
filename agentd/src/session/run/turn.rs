//! Times the agent's turns, for the daemon's log and metrics.

use std::time::Instant;

use agentd_types::{MessageId, Outcome};

use crate::metrics::{self, TurnEnd};

/// The longest name of a tool that is logged. The model makes it up.
const MAX_TOOL_NAME_BYTES: usize = 64;

/// The turn under way, and its message. One that a client typed, or a one-shot task, has none.
#[derive(Default)]
pub struct Turn(Option<(Instant, Option<MessageId>)>);

impl Turn {
    /// Does nothing in a turn.
    pub fn begin(&mut self, message: Option<MessageId>) {
        self.0.get_or_insert_with(|| (Instant::now(), message));
    }

    pub fn message(&self) -> Option<MessageId> {
        self.0?.1
    }

    pub fn note_tool_call(&self, name: &str) {
        metrics::tool_call();
        let tool = &name[..name.floor_char_boundary(MAX_TOOL_NAME_BYTES)];
        tracing::info!(message_id = self.message().map(|id| id.to_string()), tool, "tool call");
    }

    /// Does nothing outside a turn.
    pub fn end(&mut self, outcome: TurnEnd) {
        let Some((began, message)) = self.0.take() else { return };
        let lasted = began.elapsed();
        metrics::turn(outcome, lasted);
        let (message_id, duration_ms) =
            (message.map(|id| id.to_string()), lasted.as_micros() as f64 / 1e3);
        tracing::info!(message_id, %outcome, duration_ms, "turn");
    }
}

impl From<Outcome> for TurnEnd {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Done => Self::Done,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Failed => Self::Failed,
        }
    }
}
