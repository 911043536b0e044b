//! Why a journal cannot be read or written.

use agentd_types::{ApiError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the session is held by the daemon at {address}")]
    OwnedElsewhere { address: String },
    #[error("another daemon has taken the session over")]
    Fenced,
    #[error("the idempotency key was used for a different message")]
    KeyReused,
    #[error("a stored {what} cannot be read: {cause}")]
    Unreadable { what: &'static str, cause: String },
    #[error("the session needs the feature {0:?}, which this release does not have")]
    UnsupportedFeature(String),
}

impl From<JournalError> for ApiError {
    fn from(error: JournalError) -> Self {
        let (code, fix) = match error {
            JournalError::OwnedElsewhere { .. } | JournalError::Fenced => (
                ErrorCode::SessionOwnedElsewhere,
                "Ask that daemon. If it is gone, wait for its lease to end or run `session restore \
                 --take-over`.",
            ),
            JournalError::KeyReused => {
                (ErrorCode::InvalidArgument, "Use a new key for each message.")
            }
            JournalError::Unreadable { .. } => {
                (ErrorCode::CheckpointCorrupt, "Use the newest agentd.")
            }
            JournalError::UnsupportedFeature(_) => {
                (ErrorCode::CheckpointUnsupported, "Use the newest agentd.")
            }
        };
        Self::new(code, error, fix)
    }
}
