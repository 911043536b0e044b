//! Keeps the fields that a later release has added to a stored value.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The fields of a stored value that this release does not know. They are written back as they were.
///
/// A stored struct ends with `#[serde(flatten)] unknown: UnknownFields`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnknownFields(Map<String, Value>);

impl UnknownFields {
    /// Takes out of `stored` every field, at any depth, that `known` does not have.
    pub(crate) fn split_from(stored: &mut Value, known: &Value) -> Self {
        let mut unknown = Map::new();
        if let (Value::Object(stored), Value::Object(known)) = (stored, known) {
            stored.retain(|name, value| {
                let Some(known_value) = known.get(name) else {
                    unknown.insert(name.clone(), value.take());
                    return false;
                };
                let Self(nested) = Self::split_from(value, known_value);
                if !nested.is_empty() {
                    unknown.insert(name.clone(), nested.into());
                }
                true
            });
        }
        Self(unknown)
    }

    /// Puts back what `split_from` took out.
    pub(crate) fn merge_into(&self, stored: &mut Value) {
        merge(&self.0, stored);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn merge(unknown: &Map<String, Value>, stored: &mut Value) {
    for (name, value) in unknown {
        match (stored.get_mut(name), value) {
            (Some(known), Value::Object(nested)) => merge(nested, known),
            _ => stored[name] = value.clone(),
        }
    }
}
