//! The checkpoints under one prefix: reading them through a [`History`], and changing them through
//! a [`Transaction`].

mod compact;
mod completeness;
mod diff;
mod fork;
mod garbage;
mod import;
mod partial_tree;
mod prepare;
mod revert;
mod stored_manifest;
mod transaction;
mod verify;
mod view;

pub use completeness::Incomplete;
pub use diff::{Change, ChangeKind};
pub use garbage::Garbage;
pub use partial_tree::PartialTree;
pub use prepare::Maintenance;
pub use revert::{Revert, Reverted};
pub use transaction::{PreparedCommit, Transaction};
pub use verify::{Survey, VerifyReport};
pub use view::History;
