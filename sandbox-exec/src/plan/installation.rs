//! Finds the files that a program needs in order to run: its own, its packages, its interpreter's.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Plan;
use crate::environment::{find_program, is_executable};

/// The most links and interpreters followed from one program.
const MAX_STEPS: usize = 64;
/// As much of a `#!` line as the kernel reads.
const MAX_SHEBANG_BYTES: u64 = 256;

/// The parts of a prefix that hold code. The rest is left out, since it may hold credentials.
const CODE: &[&str] = &["bin", "sbin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"];
/// The parts that hold a program's data, unless the prefix is a home or its `.local`.
const DATA: &[&str] = &["share", "ssl"];

pub(super) fn paths(program: &Path, plan: &Plan, home: Option<&Path>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut pending = vec![program.to_path_buf()];
    for _ in 0..MAX_STEPS {
        let Some(file) = pending.pop() else { break };
        // An agent can edit a script in its workspace, so a `#!` line must not lead to mere data.
        let Some(file) = in_real_directory(&file).filter(|file| is_executable(file)) else {
            continue;
        };
        paths.extend(surroundings(&file, home));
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

fn in_real_directory(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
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
    let parts = CODE.iter().chain(if is_personal { &[] } else { DATA });
    parts.map(|part| prefix.join(part)).filter(|part| !part.is_symlink()).collect()
}

/// The program on a script's `#!` line and, if that is `env`, the one that it will run.
fn interpreters(script: &Path, plan: &Plan) -> Vec<PathBuf> {
    let mut head = Vec::new();
    let read =
        File::open(script).and_then(|file| file.take(MAX_SHEBANG_BYTES).read_to_end(&mut head));
    let Some(rest) = read.ok().and_then(|_| head.strip_prefix(b"#!")) else { return Vec::new() };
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
