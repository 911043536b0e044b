//! Prints the output of `sandbox-exec` itself, as text or as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use crate::Error;

/// Prints the report or the answer to `--why`.
pub(super) fn print_result(
    mut output: impl Write,
    result: &(impl Display + Serialize),
    as_json: bool,
) -> Result<(), Error> {
    let text = if as_json { json!(result).to_string() } else { result.to_string() };
    writeln!(output, "{text}").map_err(Error::system("print the answer"))
}

/// Prints an error on one line, and returns the status to exit with.
pub(super) fn print_error(error: &Error, as_json: bool) -> u8 {
    let fix = error.fix();
    if as_json {
        let object = agentd_types::error_json(error.code(), &error.to_string(), &fix, &[]);
        // If stderr is closed, the exit status still reports the failure.
        let _ = writeln!(io::stderr(), "{object}");
    } else {
        print_message(&format!("{error}; {fix}"));
    }
    1
}

/// Prints one line to stderr. It uses a single write, because the command shares that stream.
pub(super) fn print_message(text: &str) {
    let line = format!("sandbox-exec: {}\n", text.replace(char::is_control, " "));
    let _ = io::stderr().write_all(line.as_bytes());
}
