//! Decides how long a request that failed for a passing reason is tried again.
//!
//! `object_store` would count the time of a transfer against its patience, and so never repeat a
//! slow one.

use std::time::Duration;

const MAX_RETRIES: usize = 6;
/// How long one request may spend in pauses, and in tries that carried next to nothing.
const PATIENCE: Duration = Duration::from_secs(3);
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const GROWTH: u32 = 3;

/// What one request has used up.
#[derive(Default)]
pub struct Retries {
    count: usize,
    waited: Duration,
    pause: Duration,
}

impl Retries {
    /// The pause before the next try, if there is to be one. The last try was `idle` for so long.
    pub fn pause(&mut self, idle: Duration) -> Option<Duration> {
        self.waited += idle;
        if self.count == MAX_RETRIES || self.waited > PATIENCE {
            return None;
        }
        // Random, so that writers that collided do not collide again.
        let share = f64::from(getrandom::u32().unwrap_or(u32::MAX)) / f64::from(u32::MAX);
        let spread = self.pause.saturating_mul(GROWTH).saturating_sub(MIN_PAUSE);
        self.pause = (MIN_PAUSE + spread.mul_f64(share)).min(MAX_PAUSE);
        self.count += 1;
        self.waited += self.pause;
        Some(self.pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_are_few_and_end_once_the_store_has_kept_them_waiting() {
        let mut retries = Retries::default();
        let pauses: Vec<_> =
            std::iter::from_fn(|| retries.pause(Duration::ZERO)).take(99).collect();
        assert_eq!(pauses.len(), MAX_RETRIES);
        assert!(pauses.iter().all(|pause| (MIN_PAUSE..=MAX_PAUSE).contains(pause)));

        let mut retries = Retries::default();
        assert!(retries.pause(PATIENCE).is_some());
        assert_eq!(retries.pause(Duration::ZERO), None);
    }
}
