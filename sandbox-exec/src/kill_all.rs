//! Kills and reaps the descendants of this process. The process must be a child subreaper, so that
//! orphans become its children and cannot escape.

use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use crate::proc::process::ProcessSnapshot;
use crate::proc::tree;

const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// The ids of this process's children.
pub fn child_pids() -> Vec<u32> {
    own_children().iter().map(ProcessSnapshot::pid).collect()
}

fn own_children() -> Vec<ProcessSnapshot> {
    if tree::has_children() { tree::children([std::process::id()]) } else { Vec::new() }
}

/// Kills every descendant except the children in `excluded` and their descendants. Returns when all
/// the others are gone.
pub(crate) fn except(excluded: &[u32]) {
    repeat_until_none_left(|| kill_round(excluded));
}

/// Calls `round`, which should run a [`kill_round`], until it finds no process twice in a row. Once
/// is not enough, because the kernel's list of children can skip one while another is being reaped.
pub fn repeat_until_none_left(mut round: impl FnMut() -> bool) {
    let mut pause = FIRST_PAUSE;
    while (0..2).any(|_| round()) {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Sends `SIGKILL` to every descendant except the children in `excluded` and their descendants, and
/// reaps the children that have died. Returns whether it found any process to kill.
///
/// A process that cannot be killed or reaped in this round is found again by the next.
pub fn kill_round(excluded: &[u32]) -> bool {
    let mut children = own_children();
    children.retain(|child| !excluded.contains(&child.pid()));
    if children.is_empty() {
        return false;
    }
    // The children are killed before the tree is walked. That is quick enough to catch a process
    // which keeps forking and exiting.
    children.iter().for_each(kill);
    tree::descendants_of(children.iter().map(ProcessSnapshot::pid)).iter().for_each(kill);
    for child in &children {
        let options = WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
        let _ = waitpid(Pid::from_raw(child.pid().cast_signed()), Some(options));
    }
    true
}

fn kill(process: &ProcessSnapshot) {
    let _ = process.signal(libc::SIGKILL);
}
