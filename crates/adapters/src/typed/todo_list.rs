//! The arguments of the tool with which Claude Code and OpenCode replace their plans.

use agentd_types::{PlanStep, StepStatus};
use serde::Deserialize;

use crate::adapter::AgentEvent;

#[derive(Deserialize)]
pub struct TodoList {
    todos: Vec<Todo>,
}

#[derive(Deserialize)]
struct Todo {
    content: String,
    status: String,
}

impl From<TodoList> for AgentEvent {
    fn from(list: TodoList) -> Self {
        let steps = list.todos.into_iter().filter_map(|Todo { content, status }| {
            let status = match status.as_str() {
                "cancelled" => return None,
                "completed" => StepStatus::Completed,
                "in_progress" => StepStatus::InProgress,
                _ => StepStatus::Pending,
            };
            Some(PlanStep { text: content, status })
        });
        Self::Plan(steps.collect())
    }
}
