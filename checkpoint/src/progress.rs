//! How far a long operation has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts the bytes that an operation has dealt with. Clones share their counts, and operations
/// that report to the same one add up.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The bytes dealt with so far, never more than the total.
    pub fn done(&self) -> u64 {
        self.0.done.load(Relaxed).min(self.total())
    }

    /// The bytes to deal with, or 0 if that is not known yet. It grows as more work is found.
    pub fn total(&self) -> u64 {
        self.0.total.load(Relaxed)
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.0.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.0.done.fetch_add(bytes, Relaxed);
    }

    /// Counts as done what turned out to need no work, such as holes and vanished files.
    pub(crate) fn catch_up(&self) {
        self.0.done.store(self.total(), Relaxed);
    }
}
