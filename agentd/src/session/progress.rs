//! The long operations that are under way, for clients that show their progress.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use agentd_checkpoint::{History, Progress};
use agentd_types::SessionRef;

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Checkpoint,
    Restore,
    Fork,
    Export,
    Verify,
}

/// An operation is under way until this is dropped.
pub struct Tracked {
    reference: SessionRef,
    pub operation: Operation,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Board(Mutex<Vec<Weak<Tracked>>>);

impl Board {
    /// Returns a view of `history` whose work shows on the board.
    pub fn track(
        &self,
        reference: &SessionRef,
        operation: Operation,
        history: &History,
    ) -> (History, Arc<Tracked>) {
        let tracked = Arc::new(Tracked {
            reference: reference.clone(),
            operation,
            progress: Progress::default(),
        });
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&tracked));
        (history.with_progress(tracked.progress.clone()), tracked)
    }

    /// The session's newest operation.
    pub fn current(&self, reference: &SessionRef) -> Option<Arc<Tracked>> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().rev().filter_map(Weak::upgrade).find(|tracked| tracked.reference == *reference)
    }
}
