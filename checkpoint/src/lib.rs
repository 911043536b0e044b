//! Deduplicated checkpoints of directory trees, and a fenced journal, in an object store.
//!
//! This crate is a part of the `agentd` binary, and any of its items may change in any release.
//! Programs use `agentd-client`.
//!
//! A commit takes four steps, and their order is what keeps collection safe:
//!
//! 1. Start a [`Transaction`] from the current [`History`], capture some [`Root`]s and add the [`Tree`].
//! 2. [`Transaction::prepare`] it, which makes it durable.
//! 3. [`Journal::append`] a record that names the new [`ManifestId`].
//! 4. Once that is confirmed, [`Garbage::delete`] what the new manifest does not name.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod browse;
mod capture;
mod chunks;
mod disk;
mod error;
mod export;
mod format;
mod history;
mod journal;
mod key_check;
mod progress;
mod restore;
mod root;
mod stat_cache;
mod store;
mod threads;
mod walk;
mod watch;

pub use browse::StoredFile;
pub use capture::CaptureOptions;
pub use disk::{is_empty_directory, remove_tree};
pub use error::{Error, KeyMismatchKind, Result};
pub use format::id::{CheckpointId, ManifestId};
pub use format::manifest::Checkpoint;
pub use format::tree::Tree;
pub use history::{
    Change, ChangeKind, Garbage, History, PreparedCommit, Transaction, VerifyReport,
};
pub use journal::{Journal, RecordNumber};
pub use key_check::check_encryption_key;
pub use progress::Progress;
pub use root::Root;
pub use stat_cache::StatCache;
pub use store::{EncryptionKey, Store};
