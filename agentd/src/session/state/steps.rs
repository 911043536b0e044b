//! Keeps track of whether the steps of a message's turn are saved.

/// How far the newest step has come.
#[derive(Debug, Default)]
pub struct Steps {
    /// A tool call has begun, and its step has not ended.
    is_tool_running: bool,
    /// A step has ended, and no checkpoint has begun since.
    is_due: bool,
}

impl Steps {
    pub fn note_tool_started(&mut self) {
        self.is_tool_running = true;
    }

    pub fn note_step_ended(&mut self) {
        *self = Self { is_tool_running: false, is_due: true };
    }

    pub fn note_checkpoint_started(&mut self) {
        self.is_due = false;
    }

    pub fn note_checkpoint_failed(&mut self) {
        self.is_due = true;
    }

    pub fn is_tool_running(&self) -> bool {
        self.is_tool_running
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.is_due
    }
}
