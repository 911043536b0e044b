//! Bounds processes, descriptors and core dumps.

use std::fs;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::Confinement;
use crate::supervisor::numbered_entries;
use crate::{Error, Limits};

const DEFAULT_PROCESSES: u64 = 4096;
const DEFAULT_OPEN_FILES: u64 = 65_536;
/// The command, and the process that starts it.
const MIN_PROCESSES: u64 = 2;
/// A spawner and a dynamic loader need a few of their own.
const MIN_OPEN_FILES: u64 = 16;
const FIRST_KERNEL_COUNTING_BY_NAMESPACE: (u32, u32) = (5, 14);

/// Whose processes the kernel counts against `RLIMIT_NPROC`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counted {
    Sandbox,
    /// All of the user's, in the sandbox or not.
    User,
    /// Root is exempt.
    Nobody,
}

pub(crate) fn check(limits: &Limits) -> Result<(), Error> {
    let floors = [
        ("processes", limits.processes, MIN_PROCESSES),
        ("open files", limits.open_files, MIN_OPEN_FILES),
    ];
    for (name, limit, least) in floors {
        if let Some(limit) = limit.filter(|&limit| limit < least) {
            return Err(Error::LimitTooLow { name, limit, least });
        }
    }
    Ok(())
}

pub(crate) fn counted(confinement: &Confinement) -> Counted {
    let counts_by_namespace = || {
        let system = nix::sys::utsname::uname().ok()?;
        let mut numbers = system.release().to_str()?.split(['.', '-']).map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?) >= FIRST_KERNEL_COUNTING_BY_NAMESPACE)
    };
    match confinement.uid {
        0 => Counted::Nobody,
        _ if confinement.namespaces.is_ok() && counts_by_namespace() == Some(true) => {
            Counted::Sandbox
        }
        _ => Counted::User,
    }
}

pub(crate) fn processes(limits: &Limits) -> u64 {
    within_own(Resource::RLIMIT_NPROC, limits.processes.unwrap_or(DEFAULT_PROCESSES))
}

pub(crate) fn open_files(limits: &Limits) -> u64 {
    within_own(Resource::RLIMIT_NOFILE, limits.open_files.unwrap_or(DEFAULT_OPEN_FILES))
}

pub(crate) fn core_bytes(limits: &Limits) -> u64 {
    within_own(Resource::RLIMIT_CORE, limits.core_bytes.unwrap_or(0))
}

/// A limit is never raised above this process's own.
fn within_own(resource: Resource, wanted: u64) -> u64 {
    getrlimit(resource).map_or(wanted, |(_, hard)| hard.min(wanted))
}

pub(super) fn apply(confinement: &Confinement) -> nix::Result<()> {
    let limits = &confinement.limits;
    let core = core_bytes(limits);
    setrlimit(Resource::RLIMIT_CORE, core, core)?;

    // Unasked, the soft limit is not raised: `select` breaks on descriptors above 1,023.
    let files = open_files(limits);
    let soft = limits.open_files.unwrap_or(getrlimit(Resource::RLIMIT_NOFILE)?.0);
    setrlimit(Resource::RLIMIT_NOFILE, soft.min(files), files)?;

    let others = match counted(confinement) {
        Counted::Nobody => return Ok(()),
        Counted::Sandbox => 0,
        Counted::User if limits.processes.is_some() => tasks_of(confinement.uid),
        // The default need not be tight, which saves a walk of `/proc`.
        Counted::User => tasks_on_machine().unwrap_or(0),
    };
    let tasks = within_own(Resource::RLIMIT_NPROC, processes(limits).saturating_add(others));
    setrlimit(Resource::RLIMIT_NPROC, tasks, tasks)
}

fn tasks_on_machine() -> Option<u64> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_once('/')?.1.split(' ').next()?.parse().ok()
}

fn tasks_of(uid: u32) -> u64 {
    let threads = |pid| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse::<u64>().ok()
        };
        field("Threads:").filter(|_| field("Uid:") == Some(uid.into()))
    };
    numbered_entries("/proc".into()).filter_map(threads).sum()
}
