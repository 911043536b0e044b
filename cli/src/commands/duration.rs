//! The value of a flag that takes a length of time.

use std::time::Duration;

/// Reads `90s`, `15m` and the like.
pub fn parse(text: &str) -> Result<prost_types::Duration, String> {
    let duration: Duration = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    duration.try_into().map_err(|_| "it is too long".to_owned())
}
