//! Finds the files that a program needs in order to run: its own, its packages, and those of its
//! interpreter.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::file_prefix::read_prefix;
use super::inputs::PlanInputs;
use super::path_checker::PathChecker;
use crate::host::{find_program, is_executable};

/// The most links and interpreters that are followed from one program.
const MAX_STEPS: usize = 64;
/// The kernel reads only this much of a `#!` line.
const MAX_SHEBANG_BYTES: u64 = 256;

/// The entries of an installation prefix that hold code. The prefix is not allowed as a whole,
/// because its other entries may hold credentials.
const CODE_ENTRIES: &[&str] = &["bin", "sbin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// The entries that hold a program's data. They are not allowed if the prefix is a home or `.local`.
const DATA_ENTRIES: &[&str] = &["share", "ssl"];

/// A kind of prefix that keeps data in further entries.
struct SpecialPrefix {
    /// A path that exists only in this kind of prefix.
    marker: &'static str,
    entries: &'static [&'static str],
}

const GO_PREFIX: SpecialPrefix =
    SpecialPrefix { marker: "pkg/tool", entries: &["pkg", "src", "go.env", "VERSION"] };
const JDK_PREFIX: SpecialPrefix =
    SpecialPrefix { marker: "lib/modules", entries: &["conf", "jmods", "release"] };

/// Follows the program's links and `#!` lines. It stops at any file that the agent can write,
/// because the agent could make such a file point anywhere.
pub(super) fn paths(program: &Path, inputs: &PlanInputs, checker: &PathChecker) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut pending = vec![program.to_path_buf()];
    for _ in 0..MAX_STEPS {
        let Some(file) = pending.pop() else { break };
        let Some(file) = resolve_parent(&file, checker) else { continue };
        if checker.is_agent_writable(&file) || !is_executable(&file) {
            continue;
        }
        paths.extend(supporting_paths(&file, checker.user_home()));
        match file.read_link() {
            Ok(target) => pending.push(file.with_file_name(target)),
            Err(_) => {
                pending.extend(interpreters(&file, inputs));
                paths.push(file);
            }
        }
    }
    paths
}

/// Resolves the links in the file's directory, but not the file itself if it is a link.
fn resolve_parent(file: &Path, checker: &PathChecker) -> Option<PathBuf> {
    Some(checker.resolve(file.parent()?)?.join(file.file_name()?))
}

/// The outermost `node_modules` that contains `file`, or else the entries of the prefix whose `bin`
/// contains it.
fn supporting_paths(file: &Path, user_home: Option<&Path>) -> Vec<PathBuf> {
    if let Some(packages) = file.ancestors().filter(|path| path.ends_with("node_modules")).last() {
        return vec![packages.into()];
    }
    let bin = file.parent().filter(|parent| parent.ends_with("bin") || parent.ends_with("sbin"));
    let Some(prefix) = bin.and_then(Path::parent) else { return Vec::new() };
    // All of `/usr` is allowed anyway.
    if prefix == Path::new("/usr") {
        return Vec::new();
    }
    let mut entries = CODE_ENTRIES.to_vec();
    let is_personal = Some(prefix) == user_home || prefix.ends_with(".local");
    if !is_personal {
        entries.extend(DATA_ENTRIES);
        for special in [GO_PREFIX, JDK_PREFIX] {
            if prefix.join(special.marker).exists() {
                entries.extend(special.entries);
            }
        }
    }
    // An entry that is a link is left out, or a planted `lib` could lead anywhere. Its target is
    // readable only if some other rule allows it.
    entries.into_iter().map(|entry| prefix.join(entry)).filter(|path| !path.is_symlink()).collect()
}

/// The program on a script's `#!` line and, if that is `env`, the program that `env` will run.
fn interpreters(script: &Path, inputs: &PlanInputs) -> Vec<PathBuf> {
    let start = read_prefix(script, MAX_SHEBANG_BYTES).unwrap_or_default();
    let Some(rest) = start.strip_prefix(b"#!") else { return Vec::new() };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let Some(first) = words.next() else { return Vec::new() };
    let interpreter = inputs.workspace.join(OsStr::from_bytes(first));
    let is_env = interpreter.ends_with("env");
    let mut interpreters = vec![interpreter];
    // The program's name is the first word that is neither an option nor an assignment.
    if is_env
        && let Some(name) = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))
    {
        let name = OsStr::from_bytes(name);
        interpreters.extend(find_program(name, Some(inputs.search_path), inputs.workspace));
    }
    interpreters
}
