//! Why a sandbox could not do what was asked of it.

use std::io;

use agentd_types::ApiError;

/// A failure of a sandbox, with a stable code and a fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The sandbox, or a process in it, could not be started, or a system call failed.
    #[error(transparent)]
    Sandbox(#[from] agentd_sandbox::Error),
    /// The supervisor reported a failure, or did not answer properly.
    #[error("the sandbox's supervisor could not {action}: {reason}")]
    Supervisor { action: &'static str, reason: String },
    /// All of the sandbox's processes are gone.
    #[error("the sandbox has ended")]
    Ended,
}

impl Error {
    /// The stable name of this kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Sandbox(error) => error.code(),
            Self::Supervisor { .. } => "INTERNAL",
            Self::Ended => "SESSION_NOT_RUNNING",
        }
    }

    /// What the user can do about it.
    pub fn fix(&self) -> String {
        match self {
            Self::Sandbox(error) => error.fix(),
            Self::Supervisor { .. } => "try again, and stop the session if it keeps failing".into(),
            Self::Ended => "inspect the session to see why".into(),
        }
    }

    /// Returns a function for `map_err` whose error reads "cannot ACTION: CAUSE".
    pub(super) fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| agentd_sandbox::Error::System { action, cause: cause.into() }.into()
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::from_library(error.code(), &error, error.fix())
    }
}
