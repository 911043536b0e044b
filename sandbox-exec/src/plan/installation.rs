//! Finds the files that a program needs in order to run: its own, its packages, its interpreter's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::SandboxPlan;
use super::defaults::Bounds;
use super::lookup::head;
use crate::environment::{find_program, is_executable};

/// The most links and interpreters followed from one program.
const MAX_STEPS: usize = 64;
/// As much of a `#!` line as the kernel reads.
const MAX_SHEBANG_BYTES: u64 = 256;

/// The parts of a prefix that hold code. The rest is left out, since it may hold credentials.
const CODE: &[&str] = &["bin", "sbin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// The parts that hold a program's data, unless the prefix is a home or its `.local`.
const DATA: &[&str] = &["share", "ssl"];
/// What Go and a JDK keep beside those, each after a path that only such a prefix has.
const SPECIAL: &[(&str, &[&str])] = &[
    ("pkg/tool", &["pkg", "src", "go.env", "VERSION"]),
    ("lib/modules", &["conf", "jmods", "release"]),
];

/// The search ends at any file that the agent can change: its links and its `#!` line are the
/// agent's own words.
pub(super) fn paths(program: &Path, plan: &SandboxPlan, bounds: &Bounds) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut pending = vec![program.to_path_buf()];
    for _ in 0..MAX_STEPS {
        let Some(file) = pending.pop() else { break };
        let is_fixed_program = |file: &PathBuf| !bounds.editable.holds(file) && is_executable(file);
        let Some(file) = in_real_directory(&file, bounds).filter(is_fixed_program) else {
            continue;
        };
        paths.extend(surroundings(&file, bounds.home.as_deref()));
        match file.read_link() {
            Ok(target) => pending.push(file.with_file_name(target)),
            Err(_) => {
                pending.extend(interpreters(&file, plan));
                paths.push(file);
            }
        }
    }
    paths
}

fn in_real_directory(file: &Path, bounds: &Bounds) -> Option<PathBuf> {
    Some(bounds.editable.resolve(file.parent()?)?.join(file.file_name()?))
}

/// The outermost `node_modules` around a file, or the prefix whose `bin` holds it. A part that is a
/// link counts only through its target's own rule, or a planted `lib` could lead anywhere.
fn surroundings(file: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    if let Some(packages) = file.ancestors().filter(|each| each.ends_with("node_modules")).last() {
        return vec![packages.into()];
    }
    let bin = file.parent().filter(|parent| parent.ends_with("bin") || parent.ends_with("sbin"));
    let Some(prefix) = bin.and_then(Path::parent).filter(|prefix| *prefix != Path::new("/usr"))
    else {
        return Vec::new();
    };
    let is_personal = Some(prefix) == home || prefix.ends_with(".local");
    let special = SPECIAL.iter().filter(|(sign, _)| prefix.join(sign).exists());
    let data = DATA.iter().chain(special.flat_map(|(_, parts)| *parts));
    let parts = CODE.iter().chain(data.filter(|_| !is_personal));
    parts.map(|part| prefix.join(part)).filter(|part| !part.is_symlink()).collect()
}

/// The program on a script's `#!` line and, if that is `env`, the one that it will run.
fn interpreters(script: &Path, plan: &SandboxPlan) -> Vec<PathBuf> {
    let head = head(script, MAX_SHEBANG_BYTES).unwrap_or_default();
    let Some(rest) = head.strip_prefix(b"#!") else { return Vec::new() };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let Some(first) = words.next().map(|word| plan.workspace.join(OsStr::from_bytes(word))) else {
        return Vec::new();
    };
    let named = words
        .find(|word| first.ends_with("env") && !word.starts_with(b"-") && !word.contains(&b'='))
        .map(OsStr::from_bytes)
        .and_then(|name| find_program(name, Some(&plan.search_path), &plan.workspace));
    [first].into_iter().chain(named).collect()
}
