//! The values of the flags and arguments that several commands take.

use agentd_client::v1::ApprovalRule;
use nix::sys::signal::Signal;

const MAX_SIGNAL: i32 = 64;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ApproveFlag {
    /// Each tool call waits for an answer
    Ask,
    /// They run without asking
    Auto,
    /// They are all denied
    Never,
}

impl From<ApproveFlag> for ApprovalRule {
    fn from(flag: ApproveFlag) -> Self {
        match flag {
            ApproveFlag::Ask => Self::Ask,
            ApproveFlag::Auto => Self::Auto,
            ApproveFlag::Never => Self::Never,
        }
    }
}

/// Reads `90s`, `15m` and the like.
pub fn duration(text: &str) -> Result<prost_types::Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    duration.try_into().map_err(|_| "it is too long".to_owned())
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("a label is KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn signal(text: &str) -> Result<i32, String> {
    let name = text.to_ascii_uppercase();
    let named = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)).parse::<Signal>();
    (named.ok().map(|signal| signal as i32))
        .or_else(|| text.parse().ok().filter(|number| (1..=MAX_SIGNAL).contains(number)))
        .ok_or_else(|| {
            format!(
                "a signal is a name such as INT, TERM or KILL, or a number from 1 to {MAX_SIGNAL}"
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_a_name_in_any_case_or_a_number() {
        for text in ["INT", "SIGINT", "int", "SigInt", "2"] {
            assert_eq!(signal(text), Ok(2), "{text}");
        }
        for text in ["", "0", "-2", "65", "SIG", "NOPE"] {
            assert!(signal(text).is_err(), "{text}");
        }
    }
}
