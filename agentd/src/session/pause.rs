//! How long to wait before the next try at a store that is down.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);

/// The pause that follows `last`, if there was one.
pub fn pause_after(last: Option<Duration>) -> Duration {
    last.map_or(FIRST, |last| LONGEST.min(last * 2))
}
