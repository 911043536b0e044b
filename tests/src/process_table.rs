//! Finding processes in the host's `/proc`, which is only ever read.

use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, fs, process};

use nix::unistd::Pid;

use crate::eventually;

/// A `sleep` command that no other process shares. It displays as a command for a script, and is
/// found by its arguments, because an id from inside a PID namespace means nothing outside it.
pub struct Sleeper {
    seconds: String,
}

impl Sleeper {
    /// A new command. It outlasts any deadline, yet ends by itself if a failing test leaks it.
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
        let wanted = format!("sleep\0{}\0", self.seconds);
        processes().find(|&pid| read(pid, "cmdline") == wanted)
    }

    /// Whether it exists and a signal has stopped it.
    pub fn is_stopped(&self) -> bool {
        self.pid().is_some_and(|pid| read(pid, "status").contains("\nState:\tT"))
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

impl fmt::Display for Sleeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sleep {}", self.seconds)
    }
}

/// Whether the process exists and is not a zombie.
pub fn is_running(pid: Pid) -> bool {
    !read(pid, "cmdline").is_empty()
}

/// The processes whose parent this is, zombies included.
pub fn children(parent: Pid) -> Vec<Pid> {
    let line = format!("\nPPid:\t{parent}\n");
    processes().filter(|&pid| read(pid, "status").contains(&line)).collect()
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").expect("list /proc").flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

/// Empty for a process that has just gone.
fn read(pid: Pid, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
