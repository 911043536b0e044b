//! A session's journal: what its records hold, and how they are read and appended.

pub mod inbox;
pub mod ledger;
pub mod record;
pub mod stored;
