//! Why a sandbox, or a program in it, was not started.

use std::io;
use std::path::PathBuf;

/// A refusal or a failure, with a stable [`code`](Self::code) and a [`fix`](Self::fix).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it means")]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot use the policy file {path:?}: {reason}")]
    PolicyFile { path: PathBuf, reason: String },
    #[error("cannot use {path:?} as {role}: {cause}")]
    Path { role: &'static str, path: PathBuf, cause: io::Error },
    #[error("{role} {path:?} contains {hidden:?}, which must stay out of the sandbox's reach")]
    ContainsHidden { role: &'static str, path: PathBuf, hidden: PathBuf },
    #[error("{role} {path:?} lies in {hidden:?}, which must stay out of the sandbox's reach")]
    InsideHidden { role: &'static str, path: PathBuf, hidden: PathBuf },
    #[error("AGENTD_LANDLOCK_ABI is {0:?}, which is not a number")]
    AbiCap(String),
    #[error("Landlock is unavailable: {0}")]
    NoLandlock(String),
    #[error("{option} cannot be enforced: {reason}")]
    Unenforceable { option: &'static str, reason: &'static str },
    #[error("cannot apply {mechanism}: {reason}")]
    Confine { mechanism: &'static str, reason: String },
    #[error("the program {0:?} was not found, or is not executable")]
    ProgramNotFound(PathBuf),
    #[error("cannot run the program {program:?}: {cause}")]
    Exec { program: PathBuf, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    /// The stable name of this kind of error, such as `CONFINEMENT_UNAVAILABLE`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoLandlock(_) | Self::Unenforceable { .. } | Self::Confine { .. } => {
                "CONFINEMENT_UNAVAILABLE"
            }
            Self::Exec { cause, .. } | Self::System { cause, .. } if is_limit(cause) => {
                "LIMIT_EXCEEDED"
            }
            Self::System { .. } => "INTERNAL",
            _ => "INVALID_ARGUMENT",
        }
    }

    /// What the user can do about it.
    pub fn fix(&self) -> String {
        match self {
            Self::Usage(_) => "run sandbox-exec --help".into(),
            Self::PolicyFile { .. } => "correct the file or its path".into(),
            Self::Path { .. } => "create it, or correct the path".into(),
            Self::ContainsHidden { hidden, .. } => {
                format!("choose a narrower directory, or move {hidden:?} out of this one")
            }
            Self::InsideHidden { hidden, .. } => format!("choose a path outside {hidden:?}"),
            Self::AbiCap(_) => "unset it, or set it to 0 or more".into(),
            Self::NoLandlock(_) | Self::Confine { .. } => {
                "use Linux 5.13 or newer with Landlock and seccomp enabled, or pass --no-sandbox \
                 to run unconfined"
                    .into()
            }
            Self::Unenforceable { option, .. } => format!("leave out {option}"),
            Self::Exec { cause, .. } if cause.kind() == io::ErrorKind::ArgumentListTooLong => {
                "shorten the arguments and variables, or pass the text in a file".into()
            }
            Self::Exec { cause, .. } | Self::System { cause, .. } if is_limit(cause) => {
                "free some memory, processes or descriptors, or raise their limits".into()
            }
            Self::ProgramNotFound(_) => "install it, add it to PATH, or give its full path".into(),
            Self::Exec { .. } => {
                "check that it and its interpreter are executable, and allow them with --read"
                    .into()
            }
            Self::System { .. } => "correct the cause and try again".into(),
        }
    }

    pub(crate) fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::System { action, cause: cause.into() }
    }
}

fn is_limit(cause: &io::Error) -> bool {
    use libc::{E2BIG, EAGAIN, EMFILE, ENFILE, ENOMEM};
    matches!(cause.raw_os_error(), Some(E2BIG | EAGAIN | EMFILE | ENFILE | ENOMEM))
}
