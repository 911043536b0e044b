//! Walks the tree of processes downwards.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};

use super::process::{ProcessSnapshot, all_pids, thread_ids};

/// Whether this process has any child. It asks the kernel, which is far quicker than `/proc`.
pub(crate) fn has_children() -> bool {
    let any_child = WaitPidFlag::WEXITED | WaitPidFlag::__WALL;
    waitid(Id::All, any_child | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT) != Err(Errno::ECHILD)
}

/// The children of all of `parents`.
pub(crate) fn children(parents: impl IntoIterator<Item = u32>) -> Vec<ProcessSnapshot> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let parents: HashSet<u32> = parents.into_iter().collect();
    let candidates: Vec<u32> = if *KERNEL_LISTS_CHILDREN {
        parents.iter().flat_map(|&parent| listed_children(parent)).collect()
    } else {
        all_pids().collect()
    };
    let candidates = candidates.into_iter().filter_map(ProcessSnapshot::read);
    candidates.filter(|process| parents.contains(&process.parent())).collect()
}

/// The kernel keeps a separate list of children for each thread.
fn listed_children(pid: u32) -> Vec<u32> {
    let lists: String = thread_ids(pid)
        .filter_map(|thread| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// All descendants of `ancestors`, parents first.
pub(crate) fn descendants_of(ancestors: impl IntoIterator<Item = u32>) -> Vec<ProcessSnapshot> {
    let mut found = children(ancestors);
    let mut visited = 0;
    while visited < found.len() {
        let generation = children(found[visited..].iter().map(ProcessSnapshot::pid));
        visited = found.len();
        found.extend(generation);
    }
    found
}

/// All descendants of this process, parents first.
pub(crate) fn own_descendants() -> Vec<ProcessSnapshot> {
    descendants_of([std::process::id()])
}
