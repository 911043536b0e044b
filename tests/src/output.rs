//! The output and exit status of a finished command, and assertions on them.

use std::fmt;
use std::process::ExitStatus;

use serde_json::Value;

const EXCERPT_BYTES: usize = 16 << 10;

/// The result of a command. Each assertion shows all of it on failure.
pub struct Output {
    pub(crate) command: String,
    pub(crate) status: ExitStatus,
    /// Its stdout.
    pub stdout: Vec<u8>,
    /// Its stderr.
    pub stderr: Vec<u8>,
}

impl Output {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.status.code() == Some(code), "expected exit status {code} from {self}");
        self
    }

    /// Asserts exit status 0.
    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    /// Asserts the whole of stdout.
    #[track_caller]
    pub fn has_stdout(&self, expected: impl AsRef<[u8]>) -> &Self {
        let expected = expected.as_ref();
        assert!(self.stdout == expected, "expected stdout {:?} from {self}", excerpt(expected));
        self
    }

    /// Asserts exit status 0 and the whole of stdout.
    #[track_caller]
    pub fn prints(&self, expected: impl AsRef<[u8]>) -> &Self {
        self.succeeds().has_stdout(expected)
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn mentions(&self, text: &str) -> &Self {
        let stderr = String::from_utf8_lossy(&self.stderr);
        assert!(stderr.contains(text), "expected {text:?} on the stderr of {self}");
        self
    }

    /// Asserts a refusal: this exit status, nothing on stdout and one line on stderr.
    #[track_caller]
    pub fn is_refused(&self, status: i32) -> &Self {
        let stderr = String::from_utf8_lossy(&self.exits(status).has_stdout("").stderr);
        assert!(stderr.lines().count() == 1 && stderr.ends_with('\n'), "not one line: {self}");
        self
    }

    /// Asserts a refusal whose line is the JSON error with this code.
    #[track_caller]
    pub fn is_refused_with(&self, status: i32, code: &str) -> &Self {
        let error = self.parse(&self.is_refused(status).stderr);
        let has_text = |field: &Value| field.as_str().is_some_and(|text| !text.is_empty());
        let guidance = &error["_agentGuidance"];
        assert!(error["success"] == false && error["code"] == code, "expected {code} from {self}");
        assert!(
            has_text(&error["error"])
                && has_text(&error["suggestedAction"])
                && has_text(&guidance["fix"][0])
                && guidance["notes"].is_array()
                && guidance["escalate"].is_boolean(),
            "the error lacks a field: {self}"
        );
        self
    }

    /// Whether its exit status is 0, for a command that may go either way.
    pub fn is_success(&self) -> bool {
        self.status.success()
    }

    /// Its exit status, unless a signal ended it.
    pub fn code(&self) -> Option<i32> {
        self.status.code()
    }

    /// Its stdout as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// The one JSON value that a successful command printed.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.succeeds().stdout)
    }

    /// The JSON values, one per line, that a successful command printed.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        let lines = self.succeeds().stdout.split_inclusive(|&byte| byte == b'\n');
        lines.map(|line| self.parse(line)).collect()
    }

    /// The session's reference, from stderr.
    #[track_caller]
    pub fn reference(&self) -> String {
        reference_in(&self.stderr).unwrap_or_else(|| panic!("no reference on the stderr of {self}"))
    }

    #[track_caller]
    fn parse(&self, json: &[u8]) -> Value {
        match serde_json::from_slice(json) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stdout = excerpt(&self.stdout);
        let stderr = excerpt(&self.stderr);
        write!(f, "{}\n{}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.command, self.status)
    }
}

/// The end of some output, for a failure's report.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let skipped = bytes.len().saturating_sub(EXCERPT_BYTES);
    let text = String::from_utf8_lossy(&bytes[skipped..]);
    if skipped == 0 { text.into_owned() } else { format!("[{skipped} bytes]{text}") }
}

/// The first session reference in `stderr`. It counts only once another character follows it,
/// because until then it may be incomplete.
pub(crate) fn reference_in(stderr: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(stderr);
    let (_, rest) = text.split_once("hs1_")?;
    let (id, _) = rest.split_once(|c: char| !c.is_ascii_alphanumeric())?;
    Some(format!("hs1_{id}"))
}
