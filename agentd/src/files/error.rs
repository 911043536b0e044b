//! Why a call on files is refused.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} leads outside {1:?}")]
    Outside(PathBuf, PathBuf),
    #[error("the sandbox protects {0:?}, through which Git runs programs")]
    Protected(PathBuf),
    #[error("the workspace itself cannot be moved, replaced or removed")]
    Workspace,
    #[error("the text to replace is not in {0:?}")]
    NoMatch(PathBuf),
    #[error("the text to replace is in {0:?} more than once")]
    ManyMatches(PathBuf),
    #[error("{0:?} changed while it was read")]
    Changed(PathBuf),
    #[error("the upload ended before its last request")]
    Unfinished,
    #[error("the session went to sleep or ended during the call")]
    Stopped,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (code, fix) = match error {
            Error::Outside(..) => {
                (ErrorCode::OutsideWorkspace, "Use a path that stays inside it, links included.")
            }
            Error::Protected(_) => {
                (ErrorCode::FileFailed, "Start a session with --write and that path to allow it.")
            }
            Error::Workspace => (ErrorCode::InvalidArgument, "Name something inside it."),
            Error::NoMatch(_) => {
                (ErrorCode::EditMismatch, "Read the file again: white space must match too.")
            }
            Error::ManyMatches(_) => {
                (ErrorCode::EditMismatch, "Include more of the text around it.")
            }
            Error::Changed(_) => (ErrorCode::FileFailed, "Try again."),
            Error::Unfinished => (ErrorCode::InvalidArgument, "Set `last` in the last request."),
            Error::Stopped => (ErrorCode::SessionNotRunning, "Try again."),
        };
        Self::new(code, error, fix)
    }
}

/// Describes an I/O error as "cannot `verb` `path`", unless it only carries a failure.
pub fn cannot<E: Into<io::Error>>(verb: &str, path: &Path) -> impl Fn(E) -> ApiError {
    move |error| {
        let error = match error.into().downcast::<ApiError>() {
            Ok(failure) => return failure,
            Err(error) => error,
        };
        let (code, fix) = match error.kind() {
            ErrorKind::NotFound => (ErrorCode::FileNotFound, "`agentd fs ls` shows what is there."),
            ErrorKind::AlreadyExists => {
                (ErrorCode::FileExists, "Choose another path, or remove it.")
            }
            ErrorKind::DirectoryNotEmpty => {
                (ErrorCode::FileFailed, "`agentd fs rm -r` removes it.")
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                (ErrorCode::FileFailed, "Make room.")
            }
            _ => (ErrorCode::FileFailed, "`agentd fs stat` shows a path's type and mode."),
        };
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        ApiError::new(code, format!("cannot {verb} {path:?}: {error}"), fix)
    }
}

/// Whether a walk may pass over an entry that failed so, because it has just gone or been replaced.
pub fn has_gone(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The same, or because the session's user may not read it.
pub fn is_out_of_reach(error: &io::Error) -> bool {
    has_gone(error) || error.kind() == ErrorKind::PermissionDenied
}
