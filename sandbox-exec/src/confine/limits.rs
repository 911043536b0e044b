//! Limits the number of processes, the number of open files and the size of core dumps.

use std::fs;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use procfs::{Current, KernelVersion, LoadAverage};

use super::Confinement;
use crate::proc::process::all_pids;
use crate::{Error, Limits};

const DEFAULT_PROCESSES: u64 = 4096;
const DEFAULT_OPEN_FILES: u64 = 65_536;
/// One for the command, and one for the process that starts it.
const MIN_PROCESSES: u64 = 2;
/// The spawner and the dynamic loader each need a few descriptors.
const MIN_OPEN_FILES: u64 = 16;
/// From this version, Linux counts a user's processes separately in each user namespace.
const FIRST_KERNEL_COUNTING_BY_NAMESPACE: KernelVersion =
    KernelVersion { major: 5, minor: 14, patch: 0 };

/// Which processes the kernel counts against `RLIMIT_NPROC`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProcessLimitScope {
    /// Only those in the sandbox.
    Sandbox,
    /// All of the user's, in the sandbox or not.
    User,
    /// None, because the limit does not apply to root.
    Exempt,
}

/// Refuses limits under which nothing could run.
pub(crate) fn check(limits: &Limits) -> Result<(), Error> {
    check_minimum("processes", limits.processes, MIN_PROCESSES)?;
    check_minimum("open files", limits.open_files, MIN_OPEN_FILES)
}

fn check_minimum(name: &'static str, limit: Option<u64>, minimum: u64) -> Result<(), Error> {
    match limit {
        Some(limit) if limit < minimum => Err(Error::LimitTooLow { name, limit, minimum }),
        _ => Ok(()),
    }
}

pub(crate) fn process_limit_scope(confinement: &Confinement) -> ProcessLimitScope {
    if confinement.uid == 0 {
        ProcessLimitScope::Exempt
    } else if confinement.has_namespaces()
        && kernel_version().is_some_and(|version| version >= FIRST_KERNEL_COUNTING_BY_NAMESPACE)
    {
        ProcessLimitScope::Sandbox
    } else {
        ProcessLimitScope::User
    }
}

fn kernel_version() -> Option<KernelVersion> {
    nix::sys::utsname::uname().ok()?.release().to_str()?.parse().ok()
}

pub(crate) fn max_processes(limits: &Limits) -> u64 {
    cap_at_hard_limit(Resource::RLIMIT_NPROC, limits.processes.unwrap_or(DEFAULT_PROCESSES))
}

pub(crate) fn max_open_files(limits: &Limits) -> u64 {
    cap_at_hard_limit(Resource::RLIMIT_NOFILE, limits.open_files.unwrap_or(DEFAULT_OPEN_FILES))
}

pub(crate) fn max_core_bytes(limits: &Limits) -> u64 {
    cap_at_hard_limit(Resource::RLIMIT_CORE, limits.core_bytes.unwrap_or(0))
}

/// A sandbox never gets a higher limit than this process has.
fn cap_at_hard_limit(resource: Resource, wanted: u64) -> u64 {
    getrlimit(resource).map_or(wanted, |(_, hard)| hard.min(wanted))
}

pub(super) fn apply(confinement: &Confinement) -> nix::Result<()> {
    let limits = &confinement.limits;
    let core_bytes = max_core_bytes(limits);
    setrlimit(Resource::RLIMIT_CORE, core_bytes, core_bytes)?;

    // The soft limit is raised only if the policy asks, because `select` breaks on descriptors above
    // 1,023.
    let open_files = max_open_files(limits);
    let (current_soft, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let soft = limits.open_files.unwrap_or(current_soft).min(open_files);
    setrlimit(Resource::RLIMIT_NOFILE, soft, open_files)?;

    // Threads outside the sandbox that count against the limit are added to it.
    let outside = match process_limit_scope(confinement) {
        ProcessLimitScope::Exempt => return Ok(()),
        ProcessLimitScope::Sandbox => 0,
        ProcessLimitScope::User if limits.processes.is_some() => threads_of_user(confinement.uid),
        // The default limit need not be exact, and this estimate saves a walk of `/proc`.
        ProcessLimitScope::User => LoadAverage::current().map_or(0, |load| load.max.into()),
    };
    let threads =
        cap_at_hard_limit(Resource::RLIMIT_NPROC, max_processes(limits).saturating_add(outside));
    setrlimit(Resource::RLIMIT_NPROC, threads, threads)
}

/// Counts the threads whose real user id is `uid`.
///
/// A start waits for this to read every process on the machine, so it picks out just two fields.
/// The parser in `procfs` would build all sixty, and rejects a process whose name is not UTF-8.
fn threads_of_user(uid: u32) -> u64 {
    let threads = |pid| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse::<u64>().ok()
        };
        if field("Uid:")? == u64::from(uid) { field("Threads:") } else { None }
    };
    all_pids().filter_map(threads).sum()
}
