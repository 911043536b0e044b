//! Text with `{placeholders}`. A template fills one argument or one JSON value, so nothing that is
//! substituted can become syntax, and nothing is substituted twice.

use std::{ffi::OsString, path::Path};

use agentd_types::ResumeState;
use serde::Deserialize;
use serde_json::Value;

use super::{
    captures,
    record::{Pointer, Record},
};

/// What a placeholder stands for.
#[derive(Debug, PartialEq)]
pub(super) enum Slot {
    Home,
    Workspace,
    Value,
    Text,
    Serial,
    Capture(String),
    Field(Pointer),
}

impl Slot {
    fn parse(name: &str) -> Result<Self, String> {
        Ok(match name {
            "home" => Self::Home,
            "workspace" => Self::Workspace,
            "value" => Self::Value,
            "text" => Self::Text,
            "serial" => Self::Serial,
            _ if name.starts_with('/') => Self::Field(Pointer::parse(name)?),
            _ => match name.strip_prefix("capture.") {
                Some(capture) => Self::Capture(capture.to_owned()),
                None => return Err(format!("there is no placeholder {{{name}}}")),
            },
        })
    }
}

/// The values of the placeholders. Loading a profile checks that a template uses only those that
/// exist where it stands.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub home: &'a Path,
    pub captures: &'a ResumeState,
    pub workspace: Option<&'a Path>,
    pub record: Option<&'a Record<'a>>,
    /// An option's `{value}`, or a message's `{text}`.
    pub given: &'a str,
    pub serial: u64,
}

impl<'a> Scope<'a> {
    pub fn new(home: &'a Path, captures: &'a ResumeState) -> Self {
        Self { home, captures, workspace: None, record: None, given: "", serial: 0 }
    }

    fn fill(&self, slot: &Slot) -> Option<OsString> {
        match slot {
            Slot::Home => Some(self.home.into()),
            Slot::Workspace => self.workspace.map(Into::into),
            Slot::Value | Slot::Text => Some(self.given.into()),
            Slot::Serial => Some(self.serial.to_string().into()),
            Slot::Capture(name) => captures::recall(self.captures, name, self.home),
            Slot::Field(pointer) => self.record.map(|record| record.text(pointer).into()),
        }
    }
}

#[derive(Debug)]
enum Part {
    Literal(String),
    Slot(Slot),
}

/// The template of one string.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Template(Vec<Part>);

impl Template {
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.0.iter().filter_map(|part| match part {
            Part::Slot(slot) => Some(slot),
            Part::Literal(_) => None,
        })
    }

    pub fn argument(&self, scope: &Scope) -> OsString {
        let mut filled = OsString::new();
        for part in &self.0 {
            match part {
                Part::Literal(text) => filled.push(text),
                Part::Slot(slot) => filled.extend(scope.fill(slot)),
            }
        }
        filled
    }

    pub fn text(&self, scope: &Scope) -> String {
        self.argument(scope).into_string().unwrap_or_else(|raw| raw.to_string_lossy().into_owned())
    }

    /// A field or a serial number that stands alone keeps its JSON type, as request ids must.
    fn value(&self, scope: &Scope) -> Value {
        match (self.0.as_slice(), scope.record) {
            ([Part::Slot(Slot::Field(pointer))], Some(record)) => record.value(pointer),
            ([Part::Slot(Slot::Serial)], _) => scope.serial.into(),
            _ => self.text(scope).into(),
        }
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (part, after) = if rest.starts_with("{{") || rest.starts_with("}}") {
                (Part::Literal(rest[..1].to_owned()), &rest[2..])
            } else if let Some((name, after)) =
                rest.strip_prefix('{').and_then(|open| open.split_once('}'))
            {
                (Part::Slot(Slot::parse(name)?), after)
            } else if rest.starts_with(['{', '}']) {
                return Err(format!("{text:?} has a lone brace; double it to keep it"));
            } else {
                let (literal, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
                (Part::Literal(literal.to_owned()), after)
            };
            parts.push(part);
            rest = after;
        }
        Ok(Self(parts))
    }
}

/// The template of a JSON value: every string in it is a [`Template`].
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) enum JsonTemplate {
    Constant(Value),
    String(Template),
    Array(Vec<JsonTemplate>),
    Object(Vec<(String, JsonTemplate)>),
}

impl JsonTemplate {
    pub fn slots(&self) -> Vec<&Slot> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::String(template) => template.slots().collect(),
            Self::Array(items) => items.iter().flat_map(Self::slots).collect(),
            Self::Object(fields) => fields.iter().flat_map(|(_, field)| field.slots()).collect(),
        }
    }

    /// The value as one line, LF included.
    pub fn line(&self, scope: &Scope) -> String {
        format!("{}\n", self.value(scope))
    }

    fn value(&self, scope: &Scope) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::String(template) => template.value(scope),
            Self::Array(items) => items.iter().map(|item| item.value(scope)).collect(),
            Self::Object(fields) => fields.iter().map(|(key, it)| (key, it.value(scope))).collect(),
        }
    }
}

impl TryFrom<Value> for JsonTemplate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => Self::String(text.try_into()?),
            Value::Array(items) => {
                Self::Array(items.into_iter().map(Self::try_from).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => {
                let fields = fields.into_iter().map(|(key, it)| Ok((key, it.try_into()?)));
                Self::Object(fields.collect::<Result<_, String>>()?)
            }
            constant => Self::Constant(constant),
        })
    }
}
