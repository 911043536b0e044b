//! What every sandbox may reach without asking, less whatever must stay hidden.

use std::path::{Path, PathBuf};

use super::{Plan, installation, real_path};
use crate::confine::{Access, Rule};
use crate::environment::{named_paths, real_home};

/// All of `/proc` is listed because a rule for `/proc/self` would name one process only; Landlock
/// keeps other processes' secrets there unreadable. `resolv.conf` often links into `/run`.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/proc",
    "/sys",
    "/nix/store",
    "/snap",
    "/etc/resolv.conf",
    "/var/lib/dpkg",
    "/var/cache/fontconfig",
];

const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

/// POSIX semaphores live here, and Python's `multiprocessing` needs them.
const SHARED_MEMORY: &str = "/dev/shm";

pub(super) fn rules(plan: &Plan, hidden: &[PathBuf]) -> Vec<Rule> {
    let home = real_home().map(|home| real_path(&home));
    let installations = (plan.programs.iter())
        .flat_map(|program| installation::paths(program, plan, home.as_deref()));
    let readable = SYSTEM.iter().map(PathBuf::from).chain(named_paths()).chain(installations);
    let wanted = (readable.map(|path| (path, Access::Read)))
        .chain(DEVICES.iter().map(|path| (path.into(), Access::Device)))
        .chain([(SHARED_MEMORY.into(), Access::Write)]);

    let avoided: Vec<&Path> = hidden.iter().chain(&home).map(PathBuf::as_path).collect();
    let mut rules = Vec::new();
    for (path, access) in wanted {
        let Ok(path) = path.canonicalize() else { continue };
        if !hidden.iter().any(|hidden| path.starts_with(hidden)) {
            allow_around(path, access, &avoided, &mut rules);
        }
    }
    rules
}

/// Landlock cannot deny a path inside an allowed tree, so a tree that holds one is allowed entry by
/// entry. A link needs no rule: it is judged by where it leads.
fn allow_around(path: PathBuf, access: Access, avoided: &[&Path], rules: &mut Vec<Rule>) {
    if !avoided.iter().any(|avoided| avoided.starts_with(&path)) {
        rules.push(Rule::optional(path, access));
    } else if !avoided.contains(&path.as_path()) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                allow_around(entry.path(), access, avoided, rules);
            }
        }
    }
}
