//! What `sandbox-exec` itself prints, as text or as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use crate::Error;

/// Prints the report or the answer to `--why`.
pub(super) fn print(
    mut output: impl Write,
    what: &(impl Display + Serialize),
    as_json: bool,
) -> Result<(), Error> {
    let text = if as_json { json!(what).to_string() } else { what.to_string() };
    writeln!(output, "{text}").map_err(Error::system("print the answer"))
}

/// Prints an error on one line, and returns the status to exit with.
pub(super) fn refuse(error: &Error, as_json: bool) -> u8 {
    let fix = error.fix();
    if as_json {
        let object = agentd_types::error_json(error.code(), &error.to_string(), &fix, &[]);
        // With stderr gone, the status is all that can be said.
        let _ = writeln!(io::stderr(), "{object}");
    } else {
        say(&format!("{error}; {fix}"));
    }
    1
}

/// In one write, since the command shares the stream. If that is gone, nothing can be said.
pub(super) fn say(text: &str) {
    let line = format!("sandbox-exec: {}\n", text.replace(char::is_control, " "));
    let _ = io::stderr().write_all(line.as_bytes());
}
