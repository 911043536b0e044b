//! The errors of this crate, and the code and the advice that a client gets for each.

use std::io;
use std::path::PathBuf;

use agentd_types::{ApiError, ErrorCode};

use crate::CheckpointId;

/// The result of an operation on a store, a journal or a history.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed. A write may or may not have happened.
    #[error("the store failed on {}: {cause}", describe_object(object))]
    Unavailable {
        /// The object, prefix or location.
        object: String,
        /// The store's error.
        cause: io::Error,
    },
    /// An object is not what was written.
    #[error("the stored object {object:?} is damaged: {reason}")]
    Corrupt {
        /// Its name in the store.
        object: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// An object is missing. A newer commit may have deleted it as garbage, so read the journal
    /// again before treating this as damage.
    #[error("the stored object {object:?} is missing")]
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
        /// How the two keys differ.
        kind: KeyMismatchKind,
    },
    /// Another writer has appended to the journal, so this one may no longer write.
    #[error("another writer has taken over the journal; read it again before writing")]
    Fenced,
    /// The history has no such checkpoint.
    #[error("there is no checkpoint {id}")]
    NoSuchCheckpoint {
        /// The id that was asked for.
        id: CheckpointId,
    },
    /// An argument is not valid.
    #[error("{reason}")]
    Invalid {
        /// Which argument it is, and what is wrong with it.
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
        /// What was tried, as a verb.
        action: &'static str,
        /// The file on which it was tried.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The work was cancelled, or belongs to a transaction in which an earlier step failed.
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
    /// The object and the store have different keys.
    #[error("is encrypted with another key than the one given")]
    Wrong,
    /// The store has a key and the object has none, so anyone could have written it.
    #[error("is not encrypted, though a key was given")]
    Unexpected,
}

impl Error {
    /// The stable code that clients see.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Unavailable { .. } => ErrorCode::StoreUnavailable,
            Self::Corrupt { .. } | Self::Missing { .. } => ErrorCode::CheckpointCorrupt,
            Self::Unsupported { .. } => ErrorCode::CheckpointUnsupported,
            Self::KeyMismatch { .. } => ErrorCode::KeyMismatch,
            Self::Fenced => ErrorCode::SessionOwnedElsewhere,
            Self::NoSuchCheckpoint { .. } => ErrorCode::CheckpointNotFound,
            Self::Invalid { .. } => ErrorCode::InvalidArgument,
            Self::Limit { .. } => ErrorCode::LimitExceeded,
            Self::Conflict { .. } => ErrorCode::WorkspaceConflict,
            Self::Local { .. } | Self::Aborted => ErrorCode::Internal,
        }
    }

    /// Whether a stored object is damaged or missing.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Corrupt { .. } | Self::Missing { .. })
    }

    /// Whether a write failed because the store has no room.
    pub fn is_store_full(&self) -> bool {
        let Self::Unavailable { cause, .. } = self else { return false };
        matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    }

    /// Whether a write failed because that part of the store is mounted read-only.
    pub fn is_store_read_only(&self) -> bool {
        matches!(self, Self::Unavailable { cause, .. } if cause.kind() == io::ErrorKind::ReadOnlyFilesystem)
    }

    fn local_cause(&self) -> Option<io::ErrorKind> {
        let Self::Local { cause, .. } = self else { return None };
        Some(cause.kind())
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid { reason: reason.into() }
    }
}

/// Quotes the name of an object or a prefix. The empty name is that of the whole store.
fn describe_object(object: &str) -> String {
    if object.is_empty() { "its top level".into() } else { format!("{object:?}") }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let code = error.code();
        let fix = match code {
            _ if error.is_store_full() => {
                "Make room in the store, for example with `agentd session destroy` or `prune`."
            }
            _ if error.local_cause() == Some(io::ErrorKind::PermissionDenied) => {
                "Give the daemon's user access to that path, or move it out of the workspace. A new session can leave it out with --exclude."
            }
            _ if error.local_cause() == Some(io::ErrorKind::NotFound) => {
                "If that directory was renamed, move it back."
            }
            ErrorCode::StoreUnavailable => "Check that the store is reachable and has room.",
            ErrorCode::CheckpointCorrupt => {
                "Restore the object from a backup of the store, or run `agentd session repair` to go on with what is sound."
            }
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
    fn a_failure_of_the_store_always_names_a_location() {
        let text = |object: &str| {
            Error::Unavailable { object: object.into(), cause: io::Error::other("no") }.to_string()
        };
        assert_eq!(text("a/b"), r#"the store failed on "a/b": no"#);
        assert_eq!(text(""), "the store failed on its top level: no");
    }
}
