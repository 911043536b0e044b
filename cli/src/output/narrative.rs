//! A session's events as lines for people.

use std::{fmt, mem};

use agentd_client::v1::{Event, MessageRetired, Session, State, ToolCall, event::Kind};
use prost_types::Timestamp;
use serde_json::{Value, json};

use super::{
    text::{clip, lines},
    value::{name, present, rfc3339, span, system_time},
};
use crate::CliError;

/// A longer line of output goes on in the next.
const MAX_LINE_BYTES: usize = 4096;
/// How much of a tool call's arguments is shown.
const MAX_ARGUMENT_CHARS: usize = 500;

/// What a line comes from.
#[derive(Clone, Copy, Default)]
struct Source {
    seq: u64,
    time: Option<Timestamp>,
    kind: &'static str,
}

pub struct Line {
    source: Source,
    /// As the agent wrote it.
    text: String,
}

impl Line {
    pub fn json(&self) -> Value {
        let Source { seq, time, kind } = self.source;
        json!({ "seq": seq, "time": rfc3339(time), "type": kind, "text": self.text })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(time) = system_time(self.source.time) {
            write!(f, "{}  ", humantime::format_rfc3339_seconds(time))?;
        }
        write!(f, "{:<10}  {}", self.source.kind, lines(&self.text))
    }
}

#[derive(Default)]
pub struct Narrative {
    hides_stdout: bool,
    told: Vec<Line>,
    /// A line whose end has yet to come.
    partial: (Source, Vec<u8>),
    turn_began: Option<Timestamp>,
    has_answered: bool,
}

impl Narrative {
    pub fn new(session: &Session) -> Self {
        Self { hides_stdout: session.speaks_protocol, ..Self::default() }
    }

    /// The lines that these events complete.
    pub fn take(&mut self, events: Vec<Event>) -> Vec<Line> {
        events.into_iter().for_each(|event| self.take_one(event));
        mem::take(&mut self.told)
    }

    pub fn is_mid_line(&self) -> bool {
        !self.partial.1.is_empty()
    }

    /// The line that has no end yet.
    pub fn finish(&mut self) -> Vec<Line> {
        self.break_line();
        mem::take(&mut self.told)
    }

    fn take_one(&mut self, Event { seq, time, kind }: Event) {
        let from = |kind| Source { seq, time, kind };
        let Some(kind) = kind else { return };
        let (kind, text) = match kind {
            Kind::Stdout(_) if self.hides_stdout => return,
            Kind::Stdout(bytes) => return self.stream(from("stdout"), &bytes),
            Kind::Stderr(bytes) => return self.stream(from("stderr"), &bytes),
            Kind::Text(text) => {
                self.has_answered = true;
                return self.stream(from("agent"), text.as_bytes());
            }
            Kind::MessageDelivered(it) => {
                (self.turn_began, self.has_answered) = (time, false);
                match it.delivery {
                    0 | 1 => ("turn", format!("{} began", it.message_id)),
                    n => ("turn", format!("{} began again, delivery {n}", it.message_id)),
                }
            }
            Kind::MessageRetired(turn) => {
                if self.turn_began.is_some() && !self.has_answered {
                    self.say(from("agent"), &turn.answer);
                }
                ("turn", ending(&turn, self.turn_began.take(), time))
            }
            other => describe(other),
        };
        self.say(from(kind), &text);
    }

    fn say(&mut self, source: Source, text: &str) {
        self.break_line();
        self.stream(source, text.as_bytes());
        self.break_line();
    }

    fn stream(&mut self, source: Source, bytes: &[u8]) {
        if self.partial.0.kind != source.kind {
            self.break_line();
        }
        for &byte in bytes {
            // A character is not cut in two, unless the bytes are no text at all.
            let slack = if byte & 0xc0 == 0x80 { 3 } else { 0 };
            if byte != b'\n' && self.partial.1.len() >= MAX_LINE_BYTES + slack {
                self.end_line();
            }
            if !self.is_mid_line() {
                self.partial.0 = source;
            }
            match byte {
                b'\n' => self.end_line(),
                byte => self.partial.1.push(byte),
            }
        }
    }

    fn break_line(&mut self) {
        if self.is_mid_line() {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let (source, bytes) = &mut self.partial;
        let text = String::from_utf8_lossy(bytes.strip_suffix(b"\r").unwrap_or(bytes)).into_owned();
        self.told.push(Line { source: *source, text });
        bytes.clear();
    }
}

fn describe(event: Kind) -> (&'static str, String) {
    match event {
        Kind::State(state) => {
            ("state", name(State::try_from(state).unwrap_or_default().as_str_name()))
        }
        Kind::Exited(it) if it.cause.is_empty() => ("exit", format!("status {}", it.exit_code)),
        Kind::Exited(it) => ("exit", it.cause),
        Kind::MessageAccepted(it) => ("message", format!("{}: {}", it.message_id, it.text)),
        Kind::ToolCall(call) => ("tool", tool_call(&call)),
        Kind::Approval(it) => ("approval", format!("{}: {} {}", it.id, it.title, it.detail)),
        Kind::Checkpoint(id) => ("checkpoint", id),
        Kind::Error(failure) => ("error", CliError::from(failure).to_string()),
        Kind::Notice(text) => ("notice", text),
        Kind::HostRefused(it) => ("refused", format!("{}:{}: {}", it.host, it.port, it.reason)),
        Kind::Recovered(_) => ("notice", "its daemon died, and unsaved events are lost".into()),
        Kind::Rewind(seq) => ("notice", format!("what was shown after event {seq} is undone")),
        Kind::Gap(_) => ("notice", "earlier events are no longer kept".into()),
        _ => ("", String::new()),
    }
}

fn ending(turn: &MessageRetired, began: Option<Timestamp>, ended: Option<Timestamp>) -> String {
    let times = system_time(began).zip(system_time(ended));
    let took = times.and_then(|(began, ended)| ended.duration_since(began).ok());
    let took = took.map(|took| format!(" after {}", span(took))).unwrap_or_default();
    let outcome = name(turn.outcome().as_str_name());
    format!("{} {outcome}{took}{}", turn.message_id, because(&turn.error))
}

fn because(cause: &str) -> String {
    present(cause).map(|cause| format!(": {cause}")).unwrap_or_default()
}

/// A lone argument, such as a command, is shown without its JSON.
fn tool_call(ToolCall { name, arguments }: &ToolCall) -> String {
    let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
    let lone = parsed.as_object().filter(|all| all.len() == 1).and_then(|all| all.values().next());
    let shown = lone.and_then(Value::as_str).unwrap_or(arguments);
    format!("{name}: {}", clip(shown, MAX_ARGUMENT_CHARS))
}
