//! What went wrong, in the form that clients see and records keep.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// The stable name of a kind of failure. Outside programs match on these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    AgentCrashed,
    AgentNotFound,
    AuthExpired,
    AuthRequired,
    BranchNotFound,
    CheckpointCorrupt,
    CheckpointNotFound,
    CheckpointUnsupported,
    ConfinementUnavailable,
    DaemonExiting,
    EditMismatch,
    ExecNotFound,
    FileExists,
    FileFailed,
    FileNotFound,
    GitFailed,
    InputClosed,
    Internal,
    InvalidApiKey,
    InvalidArgument,
    KeyMismatch,
    LimitExceeded,
    ModelFailed,
    NoPendingApproval,
    NoProviderConfigured,
    OutsideWorkspace,
    PermissionDenied,
    PortNotListening,
    RepositoryInaccessible,
    ResumeFailed,
    SandboxRequired,
    SessionBusy,
    SessionEnded,
    SessionExists,
    SessionNotFound,
    SessionNotInteractive,
    SessionNotRunning,
    SessionOwnedElsewhere,
    StateDirLocked,
    StoreUnavailable,
    TlsRequired,
    UserRequired,
    WorkspaceConflict,
}

impl Code {
    /// Whether the same call may succeed later with nothing changed by the caller.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::DaemonExiting | Self::StoreUnavailable)
    }
}

/// A code, the cause and the fix. Each module's own error converts into this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub fix: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(code: Code, message: impl ToString, fix: impl Into<String>) -> Self {
        Self { code, message: message.to_string(), fix: fix.into() }
    }

    pub fn invalid(message: impl ToString, fix: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message, fix)
    }

    /// Refuses `what` if `size` is over `limit`.
    pub fn check_limit(what: &str, size: usize, limit: usize) -> Result<()> {
        if size <= limit {
            return Ok(());
        }
        let message = format!("{what} is {size}, over the limit of {limit}");
        Err(Self::new(Code::LimitExceeded, message, "Stay within the limit."))
    }

    fn from_library(code: &str, message: impl ToString, fix: impl Into<String>) -> Self {
        // A fix is shown as a sentence of its own.
        let mut fix = fix.into();
        if let Some(first) = fix.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self::new(code.parse().unwrap_or(Code::Internal), message, fix)
    }
}

impl From<agentd_checkpoint::Error> for Failure {
    fn from(error: agentd_checkpoint::Error) -> Self {
        let code = error.code().parse().unwrap_or(Code::Internal);
        let fix = match code {
            Code::StoreUnavailable => "Check that the store is reachable and has room.",
            Code::CheckpointCorrupt => "Restore the object from a backup of the store.",
            Code::CheckpointNotFound => "`agentd session checkpoints` lists those that are kept.",
            Code::CheckpointUnsupported => "Use the newest agentd.",
            Code::KeyMismatch => {
                "Give the daemon the --key-file that the store was written with, if any, or use another store."
            }
            Code::SessionOwnedElsewhere => "Ask the daemon that `session inspect` names as owner.",
            _ => "Correct the cause and try again.",
        };
        Self::new(code, error, fix)
    }
}

impl From<agentd_sandbox::Error> for Failure {
    fn from(error: agentd_sandbox::Error) -> Self {
        Self::from_library(error.code(), &error, error.fix())
    }
}

impl From<crate::agent::Error> for Failure {
    fn from(error: crate::agent::Error) -> Self {
        Self::from_library(error.code(), &error, error.fix())
    }
}

impl From<crate::process::Error> for Failure {
    fn from(error: crate::process::Error) -> Self {
        Self::from_library(error.code(), &error, error.fix())
    }
}
