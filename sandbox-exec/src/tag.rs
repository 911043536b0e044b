//! Marks a process and all that it starts, so that they can be found after `setsid` or a double fork.
//!
//! A sandbox has no cgroup to put them in. The mark is the soft limit on file locks, which every
//! child inherits, `/proc` shows to anyone, and Linux has not enforced since 2.4.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Far above any count of locks, for a program that looks at its limit.
const FIRST: u64 = 1 << 40;

/// Marks the children that this process starts from now on. Under a low hard limit it cannot, and
/// they are then known only by their parents and their process group.
pub(crate) fn set(tag: u64) {
    let maximum = getrlimit(Resource::Locks).maximum;
    let _ = setrlimit(Resource::Locks, Rlimit { current: Some(FIRST + tag), maximum });
}

pub(crate) fn of(pid: u32) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let values = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
    values.split_whitespace().next()?.parse::<u64>().ok()?.checked_sub(FIRST)
}
