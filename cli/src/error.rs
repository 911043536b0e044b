//! The error of a command. It is printed as one line on stderr, and its code decides the exit code.

use std::{
    env,
    ffi::OsString,
    fmt,
    io::{self, Write},
    process::ExitCode,
};

use agentd_client::v1::Failure;
use agentd_types::{ApiError, error_json};

use crate::output::text::{self, escape_line};

/// Why a command did not do its work, and what to do about it.
#[derive(Clone, Debug)]
pub struct CliError {
    code: String,
    message: String,
    fix: String,
    notes: Vec<String>,
}

impl CliError {
    /// Takes a stable code such as `INVALID_ARGUMENT`, the cause, and the fix.
    pub fn new(
        code: impl Into<String>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { code: code.into(), message: message.into(), fix: fix.into(), notes: Vec::new() }
    }

    /// Prints one line on stderr, as JSON if the process's arguments ask for that, and returns
    /// the exit code.
    pub fn report(&self) -> ExitCode {
        // There is nowhere to report a failure to write to stderr.
        let _ = io::stderr().write_all(self.format_line().as_bytes());
        ExitCode::from(self.exit_code())
    }

    pub(crate) fn invalid(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new("INVALID_ARGUMENT", message, fix)
    }

    /// Makes the error for an `action` that the operating system refused.
    pub(crate) fn system(action: &str, cause: impl fmt::Display) -> Self {
        Self::new("IO_ERROR", format!("cannot {action}: {cause}"), "Remove that cause and retry.")
    }

    /// Adds a sentence that is printed after the fix.
    pub(crate) fn with_note(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }

    fn format_line(&self) -> String {
        if wants_json(env::args_os().skip(1)) {
            text::json_string(&error_json(&self.code, &self.message, &self.fix, &self.notes)) + "\n"
        } else {
            format!("agentd: {self}\n")
        }
    }

    fn exit_code(&self) -> u8 {
        match self.code.as_str() {
            "AUTH_REQUIRED" => 3,
            "AUTH_EXPIRED" | "INVALID_API_KEY" => 2,
            _ => 1,
        }
    }
}

impl fmt::Display for CliError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", escape_line(&self.code))?;
        let sentences = [&self.message, &self.fix].into_iter().chain(&self.notes);
        for sentence in sentences.map(|text| text.trim()).filter(|text| !text.is_empty()) {
            let full_stop = if sentence.ends_with(['.', '?', '!']) { "" } else { "." };
            write!(f, " {}{full_stop}", escape_line(sentence))?;
        }
        Ok(())
    }
}

impl From<agentd_client::Error> for CliError {
    fn from(error: agentd_client::Error) -> Self {
        Self::new(error.code(), error.message(), error.fix())
    }
}

impl From<Failure> for CliError {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code, failure.message, failure.fix)
    }
}

/// Whether errors should be printed as JSON. It reads the raw arguments, because a usage error must
/// follow them too.
fn wants_json(arguments: impl Iterator<Item = OsString>) -> bool {
    let own_arguments: Vec<_> = arguments.take_while(|argument| argument != "--").collect();
    let json_flags = ["--json", "--rpc", "--mode=json", "--mode=rpc"];
    own_arguments.iter().any(|argument| json_flags.iter().any(|flag| argument == flag))
        || own_arguments
            .windows(2)
            .any(|pair| pair == ["--mode", "json"] || pair == ["--mode", "rpc"])
}

impl From<ApiError> for CliError {
    fn from(error: ApiError) -> Self {
        Self::new(error.code.to_string(), error.message, error.fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_chosen_only_by_arguments_before_the_command() {
        let asks = |line: &str| wants_json(line.split(' ').map(OsString::from));
        assert!(asks("session list --json") && asks("run --mode rpc") && asks("run --mode=json"));
        assert!(!asks("run -p json") && !asks("run -p -- tool --json --mode json"));
    }

    #[test]
    fn text_is_one_line() {
        let line = format!("agentd: {}", CliError::new("A_B", "no\n\x1b[2Jfile", "Make one."));
        assert_eq!(line, r"agentd: A_B: no\n\u{1b}[2Jfile. Make one.");
    }

    #[test]
    fn the_exit_code_follows_the_code() {
        let codes = ["AUTH_REQUIRED", "AUTH_EXPIRED", "INVALID_API_KEY", "SESSION_BUSY"];
        assert_eq!(codes.map(|code| CliError::new(code, "", "").exit_code()), [3, 2, 2, 1]);
    }
}
