//! Waits for a condition, with a deadline.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long any wait may take. It is long enough for a loaded machine, so reaching it means that
/// something hangs.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls until `holds` is true. Use it only where there is no event to wait for.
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
pub(crate) struct Monitor<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T: Default> Monitor<T> {
    pub(crate) fn shared() -> Arc<Self> {
        Arc::default()
    }

    pub(crate) fn get(&self) -> MutexGuard<'_, T> {
        self.value.lock()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.get());
        self.changed.notify_all();
    }

    /// The value once `holds` is true of it, however long that takes.
    pub(crate) fn when_untimed(&self, holds: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let mut value = self.get();
        self.changed.wait_while(&mut value, |value| !holds(value));
        value
    }

    /// The value once `holds` is true of it, or `None` at the deadline.
    pub(crate) fn when(&self, holds: impl Fn(&T) -> bool) -> Option<MutexGuard<'_, T>> {
        let mut value = self.get();
        let wait = self.changed.wait_while_for(&mut value, |value| !holds(value), DEADLINE);
        (!wait.timed_out()).then_some(value)
    }
}
