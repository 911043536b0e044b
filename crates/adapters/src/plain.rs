//! The adapter for a process that speaks no protocol. Its output is passed on unread, and a message
//! is one line on its stdin.

use agentd_types::ResumeState;
use bytes::Bytes;

use crate::adapter::{Adapter, AgentEvent};

pub struct PlainAdapter {
    has_turns: bool,
    /// A plain process reports nothing, so this stays as it was given.
    resume_state: ResumeState,
}

impl PlainAdapter {
    /// For an arbitrary command. The session must judge by its activity whether it is busy.
    pub fn for_command(resume_state: ResumeState) -> Self {
        Self { has_turns: false, resume_state }
    }

    /// For an agent in print mode. Its whole run is one turn, which ends when the process exits.
    pub fn for_single_turn(resume_state: ResumeState) -> Self {
        Self { has_turns: true, resume_state }
    }
}

/// Writes `text` to the agent's stdin, and ends it with an LF unless it already has one.
pub fn write_as_line(text: &str) -> AgentEvent {
    let text = text.strip_suffix('\n').unwrap_or(text);
    AgentEvent::Write(format!("{text}\n").into())
}

impl Adapter for PlainAdapter {
    fn start(&mut self) -> Vec<AgentEvent> {
        vec![AgentEvent::Ready]
    }

    fn read_output(&mut self, bytes: Bytes) -> Vec<AgentEvent> {
        if bytes.is_empty() { Vec::new() } else { vec![AgentEvent::Stdout(bytes)] }
    }

    fn end_of_output(&mut self) -> Vec<AgentEvent> {
        Vec::new()
    }

    fn observe_input(&mut self, _bytes: &[u8]) -> Vec<AgentEvent> {
        Vec::new()
    }

    fn send_message(&mut self, text: &str) -> Vec<AgentEvent> {
        vec![write_as_line(text)]
    }

    fn interrupt(&mut self) -> Vec<AgentEvent> {
        Vec::new()
    }

    fn answer_approval(&mut self, _id: &str, _allow: bool) -> Option<Vec<AgentEvent>> {
        None
    }

    fn has_turns(&self) -> bool {
        self.has_turns
    }

    fn is_in_turn(&self) -> bool {
        false
    }

    fn resume_state(&self) -> &ResumeState {
        &self.resume_state
    }
}
