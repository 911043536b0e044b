//! Counts how far a long operation has come.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts the bytes that an operation has processed. Clones share their counts. If several
/// operations report to one `Progress`, their counts add up.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    counts: Arc<ByteCounts>,
}

#[derive(Debug, Default)]
struct ByteCounts {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The bytes processed so far, which is never more than the total.
    pub fn done(&self) -> u64 {
        self.counts.done.load(Relaxed).min(self.total())
    }

    /// The bytes to process, or 0 if that is not known yet. It grows as more work is found.
    pub fn total(&self) -> u64 {
        self.counts.total.load(Relaxed)
    }

    pub(crate) fn add_to_total(&self, bytes: u64) {
        self.counts.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.counts.done.fetch_add(bytes, Relaxed);
    }

    /// Counts the whole total as done. This covers bytes that turned out to need no work, such as
    /// holes and files that vanished.
    pub(crate) fn mark_all_done(&self) {
        self.counts.done.store(self.total(), Relaxed);
    }
}
