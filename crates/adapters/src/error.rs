//! Why a profile could not be loaded or used.

use std::{io, path::PathBuf};

use agentd_types::{ApiError, Mode};

/// A failure to load a profile, or to start an agent with it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path:?}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("the profile {profile:?} is invalid: {reason}")]
    Invalid { profile: String, reason: String },
    #[error("there is no profile {name:?}; the profiles are {}", known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("the profile {profile:?} has no {mode} mode")]
    UnsupportedMode { profile: String, mode: Mode },
    #[error("the profile {profile:?} has no option --{}", option.escape_debug())]
    UnsupportedOption { profile: String, option: String },
    #[error("the value of --{option} is longer than {limit} bytes")]
    ValueTooLong { option: String, limit: usize },
    #[error("the value of --{option} contains a NUL byte")]
    ValueWithNul { option: String },
    #[error("the profile {profile:?} needs a command to run")]
    CommandMissing { profile: String },
    #[error("the profile {profile:?} runs its own program and takes no command")]
    CommandRefused { profile: String },
    #[error("{program:?} is version {found}, and the profile needs {needed} or later")]
    TooOld { program: PathBuf, found: String, needed: String, advice: String },
    #[error("the profile {profile:?} needs the value {name:?}, which the agent never reported")]
    CaptureMissing { profile: String, name: String },
    #[error("cannot write {path:?} in the session's home, where links are not followed: {source}")]
    Unwritable { path: PathBuf, source: io::Error },
}

impl Error {
    /// The stable code that clients see.
    pub fn code(&self) -> &'static str {
        match self {
            Self::ValueTooLong { .. } => "LIMIT_EXCEEDED",
            Self::CaptureMissing { .. } | Self::Unwritable { .. } => "RESUME_FAILED",
            _ => "INVALID_ARGUMENT",
        }
    }

    /// What the user can do about it.
    pub fn fix(&self) -> String {
        match self {
            Self::Unreadable { .. } => "Make it readable by the daemon, or remove it.".into(),
            Self::Invalid { .. } => {
                "Correct the file; docs/reference/profiles.md gives the format.".into()
            }
            Self::Unknown { known, .. } => format!("Give --profile one of {}.", known.join(", ")),
            Self::UnsupportedMode { .. } => "Choose another mode or another --profile.".into(),
            Self::UnsupportedOption { option, .. } => {
                format!("Leave out --{}, or choose a --profile that has it.", option.escape_debug())
            }
            Self::ValueTooLong { .. } => "Shorten it, or put the text in the workspace.".into(),
            Self::ValueWithNul { option } => format!("Give --{option} plain text."),
            Self::CommandMissing { .. } => "Put the command after `--`.".into(),
            Self::CommandRefused { .. } => "Leave out the command, or use --profile plain.".into(),
            Self::TooOld { advice, .. } => advice.clone(),
            Self::CaptureMissing { .. } => "Check the profile's rule that captures it.".into(),
            Self::Unwritable { .. } => {
                "Free some disk space, or restore a checkpoint with no link on that path.".into()
            }
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::from_library(error.code(), &error, error.fix())
    }
}
