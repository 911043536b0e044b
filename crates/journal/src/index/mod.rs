//! An index of a store's sessions, so that a listing reads only the journals that it will show.
//!
//! The journals are the truth. The index may name a session that is gone, or that has lost a label, so
//! a reader checks each session that it finds. [`IndexSweeper`] adds the sessions that the index lacks.

mod sets;
mod sweep;
#[cfg(test)]
mod tests;

pub use sets::{INDEX_PREFIX, NamePage, SessionIndex};
pub use sweep::IndexSweeper;
