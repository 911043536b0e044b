//! Builds this crate's errors. They have the client's type, so that a caller handles a failure to
//! route a call in the same way as a failure of the call.

use std::fmt::Display;

use agentd_client::Error;
use agentd_types::ApiError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The user asked for something that cannot be done.
pub fn invalid_argument(message: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::new("INVALID_ARGUMENT", message, fix)
}

/// The operating system did not let this process do `action`.
pub fn io_error(action: &str, cause: impl Display) -> Error {
    Error::new("IO_ERROR", format!("cannot {action}: {cause}"), "Remove that cause and retry.")
}

pub fn from_api_error(error: ApiError) -> Error {
    Error::new(error.code.to_string(), error.message, error.fix)
}

/// The line `agentd: CODE: TEXT`, which `agentd` prints on stderr when it fails.
#[derive(Debug, PartialEq, Eq)]
pub struct ErrorLine<'a> {
    pub code: &'a str,
    pub text: &'a str,
}

impl<'a> ErrorLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (code, text) = line.strip_prefix("agentd: ")?.split_once(": ")?;
        let is_code = code.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
        is_code.then_some(Self { code, text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_with_a_code_is_an_error_line() {
        let parsed = ErrorLine::parse("agentd: A_B: no file: x. Make one.");
        assert_eq!(parsed, Some(ErrorLine { code: "A_B", text: "no file: x. Make one." }));
        assert_eq!(ErrorLine::parse("agentd: warning: no file"), None);
        assert_eq!(ErrorLine::parse("runc: A_B: no file"), None);
    }
}
