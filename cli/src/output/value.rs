//! The small values that several messages share.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agentd_client::v1::Failure;
use prost_types::Timestamp;
use serde_json::{Value, json};

/// The start of the year 10000, which RFC 3339 cannot write.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_800);

/// The printed name of an enum's value: `STATE_IDLE` is `idle`.
pub fn name(proto_name: &str) -> String {
    match proto_name.split_once('_') {
        None | Some((_, "UNSPECIFIED")) => "unknown".to_owned(),
        Some((_, name)) => name.to_ascii_lowercase(),
    }
}

/// A string field, which is absent when it is empty.
pub fn present(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

pub fn system_time(time: Option<Timestamp>) -> Option<SystemTime> {
    SystemTime::try_from(time?)
        .ok()
        .filter(|time| (UNIX_EPOCH..UNIX_EPOCH + END_OF_TIME).contains(time))
}

pub fn rfc3339(time: Option<Timestamp>) -> Option<String> {
    Some(humantime::format_rfc3339_millis(system_time(time)?).to_string())
}

pub fn failure_json(failure: &Failure) -> Value {
    json!({ "code": failure.code, "message": failure.message, "fix": present(&failure.fix) })
}
