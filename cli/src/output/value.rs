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

pub fn duration(duration: Option<prost_types::Duration>) -> Duration {
    duration.and_then(|duration| duration.try_into().ok()).unwrap_or_default()
}

/// A length of time in two units at most: `0.3s`, `42s`, `5m07s`, `2d03h`.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        ..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86400, seconds / 3600 % 24),
    }
}

pub fn failure_json(failure: &Failure) -> Value {
    json!({ "code": failure.code, "message": failure.message, "fix": present(&failure.fix) })
}
