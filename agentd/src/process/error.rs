//! Why a sandbox could not do what was asked of it.

use std::io;

use agentd_types::ApiError;

/// A failure of a sandbox, with a stable code and a fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] agentd_sandbox::Error),
    #[error("the sandbox's keeper could not {action}: {reason}")]
    Keeper { action: &'static str, reason: String },
    #[error("the sandbox has ended")]
    Ended,
}

impl Error {
    /// The stable name of this kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.code(),
            Self::Keeper { .. } => "INTERNAL",
            Self::Ended => "SESSION_NOT_RUNNING",
        }
    }

    /// What the user can do about it.
    pub fn fix(&self) -> String {
        match self {
            Self::Refused(refusal) => refusal.fix(),
            Self::Keeper { .. } => "try again, and stop the session if it keeps failing".into(),
            Self::Ended => "inspect the session to see why".into(),
        }
    }

    pub(super) fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| agentd_sandbox::Error::System { action, cause: cause.into() }.into()
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::from_library(error.code(), &error, error.fix())
    }
}
