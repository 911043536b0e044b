//! One JSON line, read by pointer. Only what a rule asks for is decoded, so a large or deeply
//! nested value elsewhere in the line costs one scan.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_json::value::RawValue;

/// A JSON pointer (RFC 6901) in which `*` stands for every element of an array.
#[derive(Debug, PartialEq)]
pub(super) struct Pointer(Vec<String>);

impl Pointer {
    pub fn parse(text: &str) -> Result<Self, String> {
        let steps = text
            .strip_prefix('/')
            .ok_or_else(|| format!("the pointer {text:?} does not start with `/`"))?;
        Ok(Self(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The fields of a line. One that is not a JSON object has none.
#[derive(Default)]
pub(super) struct Record<'a>(Fields<'a>);

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> Self {
        Self(serde_json::from_slice(line).unwrap_or_default())
    }

    /// What is at `pointer`, joined: strings as they read, anything else but null as JSON.
    pub fn text(&self, pointer: &Pointer) -> String {
        let mut text = String::new();
        self.visit(pointer, &mut |raw| match string(raw) {
            Some(string) => text.push_str(&string),
            None if raw.get() == "null" => {}
            None => text.push_str(raw.get()),
        });
        text
    }

    /// What is at `pointer`, with its JSON type. Several values are joined as text.
    pub fn value(&self, pointer: &Pointer) -> Value {
        let (mut last, mut count) = ("null", 0);
        self.visit(pointer, &mut |raw| (last, count) = (raw.get(), count + 1));
        match serde_json::from_str(last) {
            Ok(value) if count <= 1 => value,
            _ => self.text(pointer).into(),
        }
    }

    fn visit(&self, pointer: &Pointer, found: &mut dyn FnMut(&'a RawValue)) {
        if let Some((first, rest)) = pointer.0.split_first()
            && let Some(field) = self.0.get(first)
        {
            descend(field, rest, found);
        }
    }
}

fn descend<'a>(raw: &'a RawValue, steps: &[String], found: &mut dyn FnMut(&'a RawValue)) {
    let Some((step, rest)) = steps.split_first() else { return found(raw) };
    if raw.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
        if step == "*" {
            items.into_iter().for_each(|item| descend(item, rest, found));
        } else if let Some(item) = step.parse().ok().and_then(|index: usize| items.get(index)) {
            descend(item, rest, found);
        }
    } else if let Some(field) = Record::parse(raw.get().as_bytes()).0.get(step) {
        descend(field, rest, found);
    }
}

/// Decodes a JSON string. JavaScript can print half of a surrogate pair, which serde_json accepts
/// only as bytes.
fn string(raw: &RawValue) -> Option<Cow<'_, str>> {
    struct Lossy;
    impl de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    let inner = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    serde_json::Deserializer::from_str(raw.get()).deserialize_bytes(Lossy).ok().map(Cow::Owned)
}

/// Pointers, each with the values that it may have.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub(super) struct Pattern(Vec<(Pointer, Vec<Value>)>);

impl Pattern {
    pub fn matches(&self, record: &Record) -> bool {
        self.0.iter().all(|(pointer, choices)| {
            let mut matched = false;
            record.visit(pointer, &mut |raw| matched |= choices.iter().any(|c| equals(raw, c)));
            matched
        })
    }
}

fn equals(raw: &RawValue, choice: &Value) -> bool {
    match choice {
        Value::String(text) => string(raw).is_some_and(|found| found == *text),
        Value::Bool(flag) => serde_json::from_str(raw.get()).is_ok_and(|it: bool| it == *flag),
        number => serde_json::from_str::<f64>(raw.get()).ok() == number.as_f64(),
    }
}

impl TryFrom<BTreeMap<String, Value>> for Pattern {
    type Error = String;

    fn try_from(table: BTreeMap<String, Value>) -> Result<Self, String> {
        let mut tests = Vec::new();
        for (pointer, value) in table {
            let choices = match value {
                Value::Array(choices) => choices,
                single => vec![single],
            };
            if !choices.iter().all(|it| it.is_string() || it.is_number() || it.is_boolean()) {
                return Err(format!("{pointer:?} can match only strings, numbers and booleans"));
            }
            tests.push((Pointer::parse(&pointer)?, choices));
        }
        // Top-level fields are already split, and rule out most lines without another scan.
        tests.sort_by_key(|(pointer, _)| pointer.0.len());
        Ok(Self(tests))
    }
}
