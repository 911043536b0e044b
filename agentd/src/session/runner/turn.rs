//! Collects the result of the agent's turn, and times the turn for the daemon's log and metrics.

use agentd_types::{MessageId, TurnOutcome, TurnResult};
use tokio::time::Instant;

use crate::metrics::{self, TurnEnd};

/// The longest name of a tool that is logged. The model can make up any name.
const MAX_TOOL_NAME_BYTES: usize = 64;

struct RunningTurn {
    began: Instant,
    /// None for a turn that a client started on stdin, and for the task of a print or json session.
    message: Option<MessageId>,
}

#[derive(Default)]
pub struct TurnTracker {
    running: Option<RunningTurn>,
    /// The agent's latest final answer.
    answer: String,
    /// The agent's latest error, unless an answer has followed it.
    error: Option<String>,
}

impl TurnTracker {
    /// Begins the turn of a queued message.
    pub fn begin_for_message(&mut self, message: MessageId) {
        self.begin(Some(message));
        self.answer.clear();
        self.error = None;
    }

    /// Notes that the agent is in a turn. If none had begun, it is one without a message.
    pub fn note_in_turn(&mut self) {
        self.begin(None);
    }

    pub fn note_answer(&mut self, answer: String) {
        // A short turn can begin and end within one read of the output.
        self.note_in_turn();
        self.answer = answer;
        self.error = None;
    }

    pub fn set_error(&mut self, error: Option<String>) {
        self.error = error;
    }

    pub fn note_tool_call(&self, name: &str) {
        metrics::tool_call();
        let tool = &name[..name.floor_char_boundary(MAX_TOOL_NAME_BYTES)];
        tracing::info!(message_id = self.message().map(|id| id.to_string()), tool, "tool call");
    }

    /// Ends a turn that has no message. A message's turn ends in `finish`, when its outcome is known.
    pub fn note_settled(&mut self) {
        if self.message().is_none() {
            self.end(if self.error.is_some() { TurnEnd::Failed } else { TurnEnd::Done });
        }
    }

    /// Ends the turn of message `id`. A completed turn has failed if no answer followed its last error.
    pub fn finish(&mut self, id: MessageId, outcome: TurnOutcome) -> TurnResult {
        let (outcome, error) = match (outcome, &self.error) {
            (TurnOutcome::Done, Some(error)) => (TurnOutcome::Failed, error.clone()),
            _ => (outcome, String::new()),
        };
        self.end(match outcome {
            TurnOutcome::Done => TurnEnd::Done,
            TurnOutcome::Interrupted => TurnEnd::Interrupted,
            TurnOutcome::Failed => TurnEnd::Failed,
        });
        TurnResult { id, outcome, answer: self.answer.clone(), error }
    }

    /// Logs and counts the running turn, if there is one.
    pub fn end(&mut self, outcome: TurnEnd) {
        let Some(turn) = self.running.take() else { return };
        let duration = turn.began.elapsed();
        metrics::turn(outcome, duration);
        let message_id = turn.message.map(|id| id.to_string());
        let duration_ms = duration.as_micros() as f64 / 1e3;
        tracing::info!(message_id, %outcome, duration_ms, "turn");
    }

    fn begin(&mut self, message: Option<MessageId>) {
        self.running.get_or_insert_with(|| RunningTurn { began: Instant::now(), message });
    }

    fn message(&self) -> Option<MessageId> {
        self.running.as_ref()?.message
    }
}
