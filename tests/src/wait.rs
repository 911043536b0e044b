//! Waiting for a condition, with a deadline.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine: reaching it means that something hangs.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls until `holds` is true. Only for conditions that announce themselves with no event.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "timed out waiting until {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// A value that some threads change and others wait on.
#[derive(Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T: Default> Watched<T> {
    pub(crate) fn shared() -> Arc<Self> {
        Arc::default()
    }

    pub(crate) fn get(&self) -> MutexGuard<'_, T> {
        // A failing test panics while it holds the lock, and its report still needs the value.
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.get());
        self.changed.notify_all();
    }

    /// The value once `holds` is true of it, however long that takes.
    pub(crate) fn when_untimed(&self, holds: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let waited = self.changed.wait_while(self.get(), |value| !holds(value));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// The value once `holds` is true of it, or `None` at the deadline.
    pub(crate) fn when(&self, holds: impl Fn(&T) -> bool) -> Option<MutexGuard<'_, T>> {
        let (value, wait) = self
            .changed
            .wait_timeout_while(self.get(), DEADLINE, |value| !holds(value))
            .unwrap_or_else(PoisonError::into_inner);
        (!wait.timed_out()).then_some(value)
    }
}
