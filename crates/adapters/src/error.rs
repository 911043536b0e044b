//! Why a profile could not be loaded or used.

use agentd_types::{ApiError, ErrorCode};

use crate::launch_mode::LaunchMode;

/// A failure to load a profile, or to build a command line with it.
#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("the profile {profile:?} is invalid: {reason}")]
    Invalid { profile: String, reason: String },
    #[error("there is no profile {name:?}; the profiles are {}", known.join(", "))]
    Unknown { name: String, known: Vec<String> },
    #[error("the profile {profile:?} has no {mode} mode")]
    UnsupportedMode { profile: String, mode: LaunchMode },
    #[error("the profile {profile:?} has no option --{option} in {mode} mode")]
    OptionNotInMode { profile: String, option: String, mode: LaunchMode },
    #[error("{profile} cannot continue a conversation in a workspace at another path")]
    CannotMove { profile: String },
    #[error("the profile {profile:?} has no option --{}", option.escape_debug())]
    UnsupportedOption { profile: String, option: String },
    #[error("the value of --{option} is longer than {limit} bytes")]
    ValueTooLong { option: String, limit: usize },
    #[error("the value of --{option} contains a NUL byte")]
    ValueWithNul { option: String },
    #[error("the profile {profile:?} needs a command to run")]
    CommandMissing { profile: String },
    #[error("the profile {profile:?} runs its own program and takes no command")]
    CommandNotAllowed { profile: String },
    #[error("the profile {profile:?} needs the value {name:?}, which the agent never reported")]
    CaptureMissing { profile: String, name: String },
}

impl ProfileError {
    /// Makes an [`Invalid`](Self::Invalid) error whose reason fits on one line.
    pub fn invalid(profile: &str, reason: &str) -> Self {
        let reason = reason.trim_end().replace(char::is_control, " ");
        Self::Invalid { profile: profile.to_owned(), reason }
    }

    fn code(&self) -> ErrorCode {
        match self {
            Self::ValueTooLong { .. } => ErrorCode::LimitExceeded,
            Self::CaptureMissing { .. } | Self::CannotMove { .. } => ErrorCode::ResumeFailed,
            _ => ErrorCode::InvalidArgument,
        }
    }

    /// What the user can do about the error.
    fn fix(&self) -> String {
        match self {
            Self::Invalid { .. } => {
                "Correct the file; docs/reference/profiles.md gives the format.".into()
            }
            Self::Unknown { known, .. } => format!("Give --profile one of {}.", known.join(", ")),
            Self::UnsupportedMode { .. } => "Choose another mode or another --profile.".into(),
            Self::OptionNotInMode { option, .. } => format!("Leave out --{option}, or use -p or --mode rpc."),
            Self::CannotMove { .. } => {
                "Wake it where it was, or keep only its files with `agentd session restore --new-conversation`.".into()
            }
            Self::UnsupportedOption { option, .. } => {
                format!("Leave out --{}, or choose a --profile that has it.", option.escape_debug())
            }
            Self::ValueTooLong { .. } => "Shorten it, or put the text in the workspace.".into(),
            Self::ValueWithNul { option } => format!("Give --{option} plain text."),
            Self::CommandMissing { .. } => "Put the command after `--`.".into(),
            Self::CommandNotAllowed { .. } => {
                "Leave out the command, or use --profile plain.".into()
            }
            Self::CaptureMissing { .. } => "Check the profile's rule that captures it.".into(),
        }
    }
}

impl From<ProfileError> for ApiError {
    fn from(error: ProfileError) -> Self {
        Self::new(error.code(), &error, error.fix())
    }
}
