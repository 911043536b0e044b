//! The ways in which an agent's program can be run.

use std::fmt;

use agentd_types::{Mode, Spec};
use serde::Deserialize;

/// A session's mode, except that the agent's own screen counts as a mode of its own.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "lowercase")]
pub enum LaunchMode {
    Print,
    Json,
    Rpc,
    Tty,
}

impl LaunchMode {
    pub fn of(spec: &Spec) -> Self {
        if spec.terminal.is_some() { Self::Tty } else { spec.mode.into() }
    }
}

impl From<Mode> for LaunchMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Print => Self::Print,
            Mode::Json => Self::Json,
            Mode::Rpc => Self::Rpc,
        }
    }
}

impl fmt::Display for LaunchMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Print => "print",
            Self::Json => "json",
            Self::Rpc => "rpc",
            Self::Tty => "tty",
        })
    }
}
