//! How much reading a capture may take on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What opening a file costs, in bytes read.
pub const COST_OF_A_FILE: u64 = 2 << 10;
/// Takes some tens of milliseconds, and is too little to make a writer wait for an upload.
const LITTLE: u64 = 8 << 20;

pub struct Allowance {
    /// `None` is no limit.
    left: Option<AtomicU64>,
}

impl Allowance {
    pub fn unlimited() -> Self {
        Self { left: None }
    }

    pub fn little() -> Self {
        Self { left: Some(LITTLE.into()) }
    }

    /// Counts a file that will have to be read.
    pub fn spend(&self, size: u64) {
        if let Some(left) = &self.left {
            let cost = size.saturating_add(COST_OF_A_FILE);
            left.update(Relaxed, Relaxed, |left| left.saturating_sub(cost));
        }
    }

    pub fn is_spent(&self) -> bool {
        self.left.as_ref().is_some_and(|left| left.load(Relaxed) == 0)
    }
}
