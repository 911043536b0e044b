//! Finds the paths that every sandbox may reach without asking.

use std::path::Path;

use super::caches::SharedCaches;
use super::grant::{DefaultGrants, Grant, GrantCollector, GrantReason};
use super::inputs::PlanInputs;
use super::path_checker::{PathChecker, SHARED_MEMORY};
use super::{git, installation, private_home, toolchains};
use crate::confine::PathAccess;
use crate::environment::certificate_paths;

/// All of `/proc` is listed, because a rule for `/proc/self` would apply to only one process.
/// Landlock still keeps the secrets of other processes there unreadable.
///
/// `/etc/resolv.conf` is listed separately, because it is often a link into `/run`.
const SYSTEM_PATHS: &[&str] = &[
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
    RESOLVER_FILE,
    "/var/lib/dpkg",
    "/var/cache/fontconfig",
];

const RESOLVER_FILE: &str = "/etc/resolv.conf";
/// Where the programs that manage that file keep it. They replace it with a new file, which a rule for
/// the old one would not cover.
const RESOLVER_DIRECTORIES: &[&str] = &[
    "/run/systemd/resolve",
    "/run/NetworkManager",
    "/run/resolvconf",
    "/run/connman",
    "/run/netconfig",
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

pub(super) fn find(inputs: &PlanInputs) -> DefaultGrants {
    // The writable grants come first. The checker must know of them before it can tell which other
    // paths the agent could have tampered with.
    let mut checker = PathChecker::new(inputs);
    let mut grants: Vec<Grant> = SharedCaches::find(inputs.policy, &checker).grants().collect();
    for grant in grants.iter().filter(|grant| grant.access == PathAccess::Write) {
        checker.add_agent_writable(grant.path.clone());
    }
    if let Some(directory) = git::external_directory(&inputs.real_workspace, &checker) {
        checker.add_agent_writable(directory.clone());
        grants.push(Grant::new(directory, PathAccess::Write, GrantReason::GitDirectory));
    }
    grants.extend(existing(SYSTEM_PATHS, PathAccess::Read, GrantReason::System));
    let resolver = Path::new(RESOLVER_FILE).canonicalize().unwrap_or_default();
    if let Some(directory) = RESOLVER_DIRECTORIES.iter().find(|known| resolver.starts_with(known)) {
        grants.push(Grant::new(directory.into(), PathAccess::Read, GrantReason::System));
    }
    grants.extend(existing(DEVICES, PathAccess::Device, GrantReason::Device));
    grants.extend(existing(&[SHARED_MEMORY], PathAccess::Write, GrantReason::SharedMemory));

    let mut collector = GrantCollector::new(&checker, grants);
    for path in certificate_paths() {
        collector.allow_reading(&path, GrantReason::Certificates);
    }
    for path in private_home::user_settings(inputs, &checker).named_paths {
        if checker.resolve(&path).is_some_and(|real| checker.can_allow_whole(&real)) {
            collector.allow_reading(&path, GrantReason::Settings);
        }
    }
    toolchains::allow(&mut collector, inputs, &checker);
    for program in inputs.programs {
        for path in installation::paths(program, inputs, &checker) {
            collector.allow_reading(&path, GrantReason::Installation);
        }
    }
    collector.finish()
}

/// Grants for those of `paths` that exist on this machine.
fn existing(
    paths: &[&str],
    access: PathAccess,
    reason: GrantReason,
) -> impl Iterator<Item = Grant> {
    let real_paths = paths.iter().filter_map(|path| Path::new(path).canonicalize().ok());
    real_paths.map(move |path| Grant::new(path, access, reason))
}
