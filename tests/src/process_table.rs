//! Finds processes in the host's `/proc`. Nothing here writes to it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, process};

use nix::unistd::Pid;
use procfs::process::{Process, all_processes};

use crate::eventually;

/// A `sleep` command with an argument that no other process has. Its `Display` form can go in a
/// script. The test then finds the process by that argument, because a process id from inside a PID
/// namespace means nothing outside it.
pub struct SleepCommand {
    seconds: String,
}

impl SleepCommand {
    /// Makes a command that sleeps for longer than any deadline, but ends by itself if a failing
    /// test leaks it.
    pub fn unique() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        Self { seconds: format!("300.{:08}{count:05}", process::id()) }
    }

    /// Whether it runs.
    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    /// Its id outside any PID namespace, if it runs.
    pub fn pid(&self) -> Option<Pid> {
        let wanted = ["sleep", &self.seconds];
        let found =
            processes().find(|process| process.cmdline().is_ok_and(|words| words == wanted))?;
        Some(Pid::from_raw(found.pid))
    }

    /// Whether it exists and a signal has stopped it.
    pub fn is_stopped(&self) -> bool {
        let Some(pid) = self.pid() else { return false };
        let stat = Process::new(pid.as_raw()).and_then(|process| process.stat());
        stat.is_ok_and(|stat| stat.state == 'T')
    }

    /// Waits until it runs.
    #[track_caller]
    pub fn until_running(&self) {
        eventually(&format!("`{self}` runs"), || self.is_running());
    }

    /// Waits until it is gone.
    #[track_caller]
    pub fn until_gone(&self) {
        eventually(&format!("`{self}` is gone"), || !self.is_running());
    }
}

impl fmt::Display for SleepCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sleep {}", self.seconds)
    }
}

/// Whether the process exists and is not a zombie.
pub fn is_running(pid: Pid) -> bool {
    let stat = Process::new(pid.as_raw()).and_then(|process| process.stat());
    stat.is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X'))
}

/// The processes whose parent this is, zombies included.
pub fn children(parent: Pid) -> Vec<Pid> {
    let stats = processes().filter_map(|process| process.stat().ok());
    let children = stats.filter(|stat| stat.ppid == parent.as_raw());
    children.map(|stat| Pid::from_raw(stat.pid)).collect()
}

/// Every process, except those that end while they are listed.
fn processes() -> impl Iterator<Item = Process> {
    all_processes().expect("list /proc").flatten()
}
