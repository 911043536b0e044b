//! Encodes the values that a session stores as JSON.

use agentd_types::Result;
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use crate::JournalError;

pub fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("stored types hold only plain data and UTF-8 paths").into()
}

/// Decodes a stored value. `what` names it in the error.
pub fn from_json<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| JournalError::Unreadable { what, cause: error.to_string() }.into())
}
