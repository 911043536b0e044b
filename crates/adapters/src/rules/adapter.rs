//! Splits an agent's output into lines for the rule engine, and passes the output on byte for byte,
//! except for the replies to the handshake.

use std::{mem, path::Path, sync::Arc};

use agentd_types::ResumeState;
use bytes::Bytes;

use super::{engine::RuleEngine, rule_set::RuleSet};
use crate::{
    adapter::{Adapter, AgentEvent},
    lines::{self, LineBuffer},
    start::Start,
};

pub struct RuleAdapter {
    engine: RuleEngine,
    /// The unfinished line on the agent's stdout.
    output: LineBuffer,
    /// The start of that line, if it has not been passed on because the line may turn out to be a
    /// reply to the handshake.
    withheld: Vec<u8>,
}

impl RuleAdapter {
    pub fn new(rule_set: Arc<RuleSet>, start: Start, captures: ResumeState, home: &Path) -> Self {
        Self {
            engine: RuleEngine::new(rule_set, start, captures, home),
            output: LineBuffer::default(),
            withheld: Vec::new(),
        }
    }

    /// Reads a line or a part of one, and returns whether to pass it on. It is not passed on if it
    /// belongs to a reply to the handshake, or if it may belong to one and has been withheld.
    fn read_fragment(&mut self, fragment: &[u8]) -> bool {
        // A line can be hidden only if no part of it has been passed on.
        let is_partly_passed_on = self.output.is_mid_line() && self.withheld.is_empty();
        let may_be_reply = !is_partly_passed_on && self.engine.is_awaiting_handshake_reply();
        if let Some(line) = self.output.push(fragment) {
            let is_reply = self.engine.read_output_line(&line, may_be_reply);
            if is_reply {
                self.withheld = Vec::new();
            }
            !is_reply
        } else if may_be_reply && !self.output.is_too_long() {
            self.withheld.extend_from_slice(fragment);
            false
        } else {
            true
        }
    }
}

fn push_stdout(events: &mut Vec<AgentEvent>, bytes: Bytes) {
    if !bytes.is_empty() {
        events.push(AgentEvent::Stdout(bytes));
    }
}

impl Adapter for RuleAdapter {
    fn start(&mut self) -> Vec<AgentEvent> {
        self.engine.start();
        self.engine.take_events()
    }

    /// The `Stdout` events come before all others. Adjacent lines share one event.
    fn read_output(&mut self, bytes: Bytes) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        // The bytes from `pending_start` to `position` have been read and must still be passed on.
        let mut pending_start = 0;
        let mut position = 0;
        for fragment in lines::fragments(&bytes) {
            let is_visible = self.read_fragment(fragment);
            if !is_visible {
                push_stdout(&mut events, bytes.slice(pending_start..position));
                pending_start = position + fragment.len();
            } else if !self.withheld.is_empty() {
                push_stdout(&mut events, mem::take(&mut self.withheld).into());
            }
            position += fragment.len();
        }
        push_stdout(&mut events, bytes.slice(pending_start..));
        events.extend(self.engine.take_events());
        events
    }

    fn end_of_output(&mut self) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        push_stdout(&mut events, mem::take(&mut self.withheld).into());
        if self.output.is_mid_line()
            && let Some(last_line) = self.output.push(b"\n")
        {
            self.engine.read_output_line(&last_line, false);
        }
        self.engine.end_of_output();
        events.extend(self.engine.take_events());
        events
    }

    fn observe_input(&mut self, bytes: &[u8]) -> Vec<AgentEvent> {
        self.engine.observe_input(bytes);
        self.engine.take_events()
    }

    fn send_message(&mut self, text: &str) -> Vec<AgentEvent> {
        self.engine.send_message(text);
        self.engine.take_events()
    }

    fn interrupt(&mut self) -> Vec<AgentEvent> {
        self.engine.interrupt();
        self.engine.take_events()
    }

    fn answer_approval(&mut self, id: &str, allow: bool) -> Option<Vec<AgentEvent>> {
        let is_answered = self.engine.answer_approval(id, allow);
        is_answered.then(|| self.engine.take_events())
    }

    fn has_turns(&self) -> bool {
        true
    }

    fn is_in_turn(&self) -> bool {
        self.engine.is_in_turn()
    }

    fn resume_state(&self) -> &ResumeState {
        self.engine.resume_state()
    }
}
