//! A profile's rules, as written: which lines they match, and what follows from a match.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::record::{Pattern, Record};
use super::template::{JsonTemplate, Slot, Template};

/// The agent's stream on which a line travels.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stream {
    Input,
    #[default]
    Output,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Rule {
    pub on: Stream,
    when: Pattern,
    unless: Option<Pattern>,
    pub emit: Option<Event>,
    pub capture: BTreeMap<String, Template>,
    pub forget: Vec<String>,
    pub send: Option<JsonTemplate>,
    /// Runs the handshake again, to bring the captured values up to date.
    pub handshake: bool,
}

/// What a line means.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Event {
    Request,
    Response,
    TurnStarted,
    TurnEnded,
    Text(Template),
    ToolCall {
        name: Template,
        arguments: Template,
    },
    Answer(Template),
    Error(Template),
    Approval {
        id: Template,
        title: Template,
        detail: Template,
        cancel: JsonTemplate,
        allow: Option<JsonTemplate>,
    },
    ApprovalClosed(Template),
}

impl Rule {
    pub fn matches(&self, stream: Stream, record: &Record) -> bool {
        self.on == stream
            && self.when.matches(record)
            && !self.unless.as_ref().is_some_and(|pattern| pattern.matches(record))
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        let captured = self.capture.values().flat_map(Template::slots);
        let sent = self.send.iter().flat_map(JsonTemplate::slots);
        self.emit.iter().flat_map(Event::slots).chain(captured).chain(sent)
    }
}

impl Event {
    fn slots(&self) -> Vec<&Slot> {
        match self {
            Self::Request | Self::Response | Self::TurnStarted | Self::TurnEnded => Vec::new(),
            Self::Text(it) | Self::Answer(it) | Self::Error(it) | Self::ApprovalClosed(it) => {
                it.slots().collect()
            }
            Self::ToolCall { name, arguments } => name.slots().chain(arguments.slots()).collect(),
            Self::Approval { id, title, detail, cancel, allow } => {
                let shown = [id, title, detail].into_iter().flat_map(Template::slots);
                shown
                    .chain([cancel].into_iter().chain(allow).flat_map(JsonTemplate::slots))
                    .collect()
            }
        }
    }
}
