//! Labels a process and all its descendants with a number, the spawn id. They can then be found
//! even after `setsid` or a double fork.
//!
//! A sandbox has no cgroup to put them in, so the id is stored in the soft limit on file locks.
//! Every child inherits that limit, `/proc` shows it to anyone, and Linux has not enforced it since
//! version 2.4.

use procfs::FromRead;
use procfs::process::{LimitValue, Limits};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// This is added to each id, so that a program which reads its limit sees plenty of locks.
const OFFSET: u64 = 1 << 40;

/// Gives `spawn_id` to the children that this process starts from here on.
///
/// This has no effect under a low hard limit. The processes can then be found only by their parents
/// and their process group.
pub(crate) fn set_for_children(spawn_id: u64) {
    let maximum = getrlimit(Resource::Locks).maximum;
    let _ = setrlimit(Resource::Locks, Rlimit { current: Some(OFFSET + spawn_id), maximum });
}

/// The spawn id of a process, or `None` if it has none or is gone.
pub(crate) fn read(pid: u32) -> Option<u64> {
    let limits = Limits::from_file(format!("/proc/{pid}/limits")).ok()?;
    match limits.max_file_locks.soft_limit {
        LimitValue::Value(limit) => limit.checked_sub(OFFSET),
        LimitValue::Unlimited => None,
    }
}
