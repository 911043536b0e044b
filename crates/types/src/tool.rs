//! What an agent does in a turn: its tool calls, their results, and its plan.

use serde::{Deserialize, Serialize};

use crate::text::truncate_for_event;

/// A call of one of the agent's tools.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// It is empty for an agent whose profile describes its protocol with rules.
    #[serde(default)]
    pub id: String,
    pub name: String,
    /// JSON, as the agent gave it.
    pub arguments: String,
}

impl ToolCall {
    /// Shortens its texts to what an event may hold.
    pub fn truncated(self) -> Self {
        let Self { id, name, arguments } = self;
        Self {
            id: truncate_for_event(id),
            name: truncate_for_event(name),
            arguments: truncate_for_event(arguments),
        }
    }
}

/// How a tool call ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: String,
    pub status: ToolStatus,
    pub output: String,
    /// The exit status of a command, if the agent reports it.
    pub exit_code: Option<i32>,
}

impl ToolResult {
    /// Shortens its texts to what an event may hold.
    pub fn truncated(self) -> Self {
        Self { id: truncate_for_event(self.id), output: truncate_for_event(self.output), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolStatus {
    Completed,
    /// The tool reported an error, or its command exited with a status other than 0.
    Failed,
    /// It never ran, because its approval was denied.
    Denied,
    /// Its turn was cancelled, or its agent ended.
    Interrupted,
}

/// One item of an agent's plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanStep {
    pub text: String,
    pub status: StepStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
}
