//! Kills and reaps the descendants of this process, which must be a child subreaper.

use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::process::{self, Process};

const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// The ids of this process's children.
pub fn children() -> Vec<u32> {
    own_children().iter().map(|child| child.pid).collect()
}

fn own_children() -> Vec<Process> {
    if process::is_childless() { Vec::new() } else { process::children([std::process::id()]) }
}

/// Returns when the only children left are `spared`, whose own descendants are left alone.
pub(crate) fn all_but(spared: &[u32]) {
    until_clean(|| pass(spared));
}

/// Repeats a [`pass`] until it finds nothing twice in a row. Once is not enough, because the
/// kernel's list of children can skip one while another is being reaped.
pub fn until_clean(mut pass: impl FnMut() -> bool) {
    let mut pause = FIRST_PAUSE;
    while (0..2).any(|_| pass()) {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Kills all but `spared` and their descendants, reaps what has died, and says if it found any.
pub fn pass(spared: &[u32]) -> bool {
    let mut children = own_children();
    children.retain(|child| !spared.contains(&child.pid));
    // The first round needs no walk, so it catches a process that keeps forking and exiting. What
    // cannot be killed or reaped in this pass is found again by the next.
    children.iter().for_each(kill);
    process::with_descendants(children.clone()).iter().skip(children.len()).for_each(kill);
    for child in &children {
        let options = WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
        let _ = waitpid(Pid::from_raw(child.pid.cast_signed()), Some(options));
    }
    !children.is_empty()
}

fn kill(process: &Process) {
    let _ = process.signal(libc::SIGKILL);
}
