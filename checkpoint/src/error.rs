//! Everything that can go wrong, and the stable code of each.

use std::{io, path::PathBuf};

use agentd_types::{ApiError, ErrorCode};

use crate::CheckpointId;

/// The result of an operation on a store, a journal or a history.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed. A write may or may not have happened.
    #[error("the store failed on {}: {cause}", place(object))]
    Unavailable {
        /// The object, prefix or location.
        object: String,
        /// What the store answered.
        cause: io::Error,
    },
    /// An object is not what was written.
    #[error(
        "the stored object {object:?} is damaged: {reason}; use another checkpoint or a backup"
    )]
    Corrupt {
        /// Its name in the store.
        object: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// An object is absent. It may have been collected, so read the journal again first.
    #[error("the stored object {object:?} is missing; use another checkpoint or a backup")]
    Missing {
        /// Its name in the store.
        object: String,
    },
    /// An object is intact, but has a format or a feature that this version lacks.
    #[error("the stored object {object:?} has a format that this version cannot read; upgrade")]
    Unsupported {
        /// Its name in the store.
        object: String,
    },
    /// An object is intact, but was not written with the key that the store was given.
    #[error("the stored object {object:?} {kind}")]
    KeyMismatch {
        /// Its name in the store.
        object: String,
        /// How they differ.
        kind: KeyMismatchKind,
    },
    /// Someone else has appended to the journal.
    #[error("another writer has taken over the journal; read it again before writing")]
    Fenced,
    /// The history has no such checkpoint.
    #[error("there is no checkpoint {id}; list the checkpoints to see which are kept")]
    NoSuchCheckpoint {
        /// The one that was asked for.
        id: CheckpointId,
    },
    /// An argument makes no sense.
    #[error("{reason}")]
    Invalid {
        /// Which one, and why.
        reason: String,
    },
    /// Something is larger than the format allows.
    #[error("the limit of {limit} {what} is exceeded; store less")]
    Limit {
        /// The unit, and what it counts.
        what: &'static str,
        /// The most that is allowed.
        limit: u64,
    },
    /// A restore would destroy something that is in no checkpoint.
    #[error("cannot restore over {path:?}: {reason}; move it away or restore elsewhere")]
    Conflict {
        /// What is in the way.
        path: PathBuf,
        /// Why it cannot be replaced.
        reason: &'static str,
    },
    /// A local file could not be read or written.
    #[error("cannot {action} {path:?}: {cause}")]
    Local {
        /// What was tried.
        action: &'static str,
        /// On which file.
        path: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// The work was cancelled, or belongs to a draft in which an earlier step failed.
    #[error("an earlier step of this operation failed or was cancelled; start it again")]
    Aborted,
}

/// How a store's key differs from that of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyMismatchKind {
    /// The object has a key and the store has none.
    #[error("is encrypted, and no key was given")]
    Missing,
    /// They have different keys.
    #[error("is encrypted with another key than the one given")]
    Wrong,
    /// The store has a key and the object has none, so anyone could have written it.
    #[error("is not encrypted, though a key was given")]
    Unexpected,
}

impl Error {
    /// The stable code that clients see.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unavailable { .. } => "STORE_UNAVAILABLE",
            Self::Corrupt { .. } | Self::Missing { .. } => "CHECKPOINT_CORRUPT",
            Self::Unsupported { .. } => "CHECKPOINT_UNSUPPORTED",
            Self::KeyMismatch { .. } => "KEY_MISMATCH",
            Self::Fenced => "SESSION_OWNED_ELSEWHERE",
            Self::NoSuchCheckpoint { .. } => "CHECKPOINT_NOT_FOUND",
            Self::Invalid { .. } => "INVALID_ARGUMENT",
            Self::Limit { .. } => "LIMIT_EXCEEDED",
            Self::Conflict { .. } => "WORKSPACE_CONFLICT",
            Self::Local { .. } | Self::Aborted => "INTERNAL",
        }
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid { reason: reason.into() }
    }
}

/// The prefix of the whole store is empty.
fn place(object: &str) -> String {
    if object.is_empty() { "its top level".into() } else { format!("{object:?}") }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let code = error.code().parse().unwrap_or(ErrorCode::Internal);
        let fix = match code {
            ErrorCode::StoreUnavailable => "Check that the store is reachable and has room.",
            ErrorCode::CheckpointCorrupt => "Restore the object from a backup of the store.",
            ErrorCode::CheckpointNotFound => {
                "`agentd session checkpoints` lists those that are kept."
            }
            ErrorCode::CheckpointUnsupported => "Use the newest agentd.",
            ErrorCode::KeyMismatch => {
                "Give the daemon the --key-file that the store was written with, if any, or use another store."
            }
            ErrorCode::SessionOwnedElsewhere => {
                "Ask the daemon that `session inspect` names as owner."
            }
            _ => "Correct the cause and try again.",
        };
        Self::new(code, error, fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_of_the_store_always_names_a_place() {
        let text = |object: &str| {
            Error::Unavailable { object: object.into(), cause: io::Error::other("no") }.to_string()
        };
        assert_eq!(text("a/b"), r#"the store failed on "a/b": no"#);
        assert_eq!(text(""), "the store failed on its top level: no");
    }
}
