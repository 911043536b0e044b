//! Finds the paths that a failed command complains of, and says which of them the sandbox denies.

use std::collections::BTreeSet;
use std::path::Path;

use super::explain::{CREDENTIALS, DAEMON_STATE, Explanation, GIT_SETTINGS_RULE};
use super::inputs::PlanInputs;
use crate::host;

/// How programs word the errors that Landlock and a read-only mount give, in lower case.
const DENIAL_MARKERS: &[&str] = &[
    "permission denied",
    "read-only file system",
    "eacces",
    "erofs",
    "operation not permitted",
    "resource busy",
];
/// How they word the error for a file that a mount hides.
const MISSING_MARKERS: &[&str] =
    &["no such file", "enoent", "can't cd to", "directory nonexistent"];
/// How much of the end of a command's output is searched.
pub const SEARCHED_BYTES: usize = 8 << 10;
const MAX_PATHS: usize = 4;

/// A path that a command could not use.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Complaint {
    pub(super) path: String,
    /// The command found nothing there, and was not refused.
    pub(super) is_missing: bool,
    /// A program starts its complaint with its own path.
    pub(super) starts_line: bool,
}

/// The paths on those lines of a command's output that tell of a denial or a missing file. A relative one
/// counts only if it starts with `..`, and is taken to start at the workspace.
pub fn find_complaints(output: &str) -> BTreeSet<Complaint> {
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(SEARCHED_BYTES))..];
    let with_marker = |markers: &'static [&str], is_missing| {
        let has_marker = move |line: &&str| {
            let line = line.to_lowercase();
            markers.iter().any(|marker| line.contains(marker))
        };
        let is_separator = |c: char| c.is_whitespace() || "'\"`‘’():,".contains(c);
        let words = end
            .lines()
            .filter(has_marker)
            .flat_map(move |line| line.split(is_separator).enumerate());
        let paths = words
            .filter(|(_, word)| word.starts_with('/') || word.starts_with("../"))
            .take(MAX_PATHS);
        paths.map(move |(index, path)| Complaint {
            path: path.into(),
            is_missing,
            starts_line: index == 0,
        })
    };
    with_marker(DENIAL_MARKERS, false).chain(with_marker(MISSING_MARKERS, true)).collect()
}

/// Returns `None` if the sandbox is unlikely to be why a command has complained of the path.
pub(super) fn describe(
    complaint: &Complaint,
    explanation: &Explanation,
    inputs: &PlanInputs,
) -> Option<String> {
    let path = &explanation.path;
    let resolved = Path::new(&explanation.resolved);
    let is_read = !explanation.read.allowed && resolved.exists();
    let is_program =
        complaint.starts_line && explanation.read.allowed && host::is_executable(resolved);
    if explanation.write.allowed || is_program {
        return None;
    }
    let existing = resolved.ancestors().find(|ancestor| ancestor.exists())?;
    let mut off_limits = inputs.hidden.iter().chain(&inputs.user_home);
    let fix = match explanation.write.rule.as_str() {
        DAEMON_STATE => "no flag allows that".into(),
        GIT_SETTINGS_RULE => "leave out --protect-git to allow it".into(),
        _ if off_limits.any(|off_limits| off_limits.starts_with(existing)) => {
            "--write can allow a narrower path, once that exists".into()
        }
        CREDENTIALS => format!("it may hold a credential, but --read {existing:?} allows it"),
        _ if is_read => format!("--read {existing:?} allows reading, and --write writing too"),
        _ => format!("--write {existing:?} allows it"),
    };
    let access = if is_read { "access to" } else { "writing" };
    Some(format!("the sandbox denies {access} {path:?}: {fix}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paths_on_a_line_with_a_denial_count() {
        let output = "see /a\ncat: /b: Permission denied\nError: EACCES: open '/c/d'\n";
        let paths = find_complaints(output).into_iter().map(|complaint| complaint.path);
        assert_eq!(Vec::from_iter(paths), ["/b", "/c/d"]);
    }
}
