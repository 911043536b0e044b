//! Processes as `/proc` shows them, and signals that cannot reach a later holder of the same id.

use std::collections::HashSet;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};

/// The unit of the times in `/proc`, which is fixed for user space.
const TICK: Duration = Duration::from_millis(10);
/// From Linux 6.9.
const PIDFD_SIGNAL_PROCESS_GROUP: u32 = 4;

/// A process at the moment when it was read.
#[derive(Clone, Copy, Debug)]
pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) parent: u32,
    pub(super) group: u32,
    state: u8,
    /// With those of the children that it has reaped.
    ticks: u64,
    started: u64,
}

impl Process {
    pub(super) fn read(pid: u32) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(pid: u32, stat: &[u8]) -> Option<Self> {
        // The name, in brackets, is the process's own choice and may hold any bytes.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3);
        Some(Self {
            pid,
            state: field(3)?.bytes().next()?,
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            ticks: (14..=17).map(|number| field(number)?.parse::<u64>().ok()).sum::<Option<_>>()?,
            started: field(22)?.parse().ok()?,
        })
    }

    /// Tells this process from any other that has had its id.
    pub(super) fn identity(&self) -> (u32, u64) {
        (self.pid, self.started)
    }

    pub(super) fn cpu(&self) -> Duration {
        TICK * u32::try_from(self.ticks).unwrap_or(u32::MAX)
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(self.state, b'T' | b't')
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    pub(super) fn is_uninterruptible(&self) -> bool {
        self.state == b'D'
    }

    /// Its threads as they are at present.
    pub(super) fn threads(&self) -> impl Iterator<Item = Self> + use<> {
        let pid = self.pid;
        numbered_entries(format!("/proc/{pid}/task")).filter_map(move |thread| {
            Self::parse(thread, &fs::read(format!("/proc/{pid}/task/{thread}/stat")).ok()?)
        })
    }

    /// Succeeds, too, if the process is gone.
    pub(super) fn signal(&self, signal: i32) -> io::Result<()> {
        let sent = match self.send(signal, 0) {
            // gVisor and old container filters have no pidfds, which leaves only a narrow race.
            Err(Errno::ENOSYS | Errno::EPERM) if self.still_exists() => {
                // SAFETY: the call takes no pointer, and a positive id names a single process.
                Errno::result(unsafe { libc::kill(self.pid.cast_signed(), signal) }).map(drop)
            }
            sent => sent,
        };
        sent.or_else(|errno| if errno == Errno::ESRCH { Ok(()) } else { Err(errno.into()) })
    }

    /// Signals the group that this process leads in one step, which no fork can slip past.
    pub(super) fn signal_own_group(&self, signal: i32) -> nix::Result<()> {
        self.send(signal, PIDFD_SIGNAL_PROCESS_GROUP)
    }

    fn send(&self, signal: i32, flags: u32) -> nix::Result<()> {
        // SAFETY: the call takes no pointer.
        let pidfd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, self.pid, 0) })?;
        // SAFETY: the descriptor was just opened, and has no other owner.
        let pidfd = unsafe { OwnedFd::from_raw_fd(pidfd as RawFd) };
        if !self.still_exists() {
            return Err(Errno::ESRCH);
        }
        let no_info = std::ptr::null::<libc::siginfo_t>();
        // SAFETY: the descriptor is open, and the only pointer is allowed to be null.
        let sent = unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, no_info, flags)
        };
        Errno::result(sent).map(drop)
    }

    fn still_exists(&self) -> bool {
        Self::read(self.pid).is_some_and(|present| present.identity() == self.identity())
    }
}

/// Asks the kernel, which is far quicker than reading `/proc`.
pub(super) fn is_childless() -> bool {
    let any = WaitPidFlag::WEXITED | WaitPidFlag::__WALL;
    waitid(Id::All, any | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT) == Err(Errno::ECHILD)
}

/// The children of all of `parents`.
pub(super) fn children(parents: impl IntoIterator<Item = u32>) -> Vec<Process> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let parents: HashSet<u32> = parents.into_iter().collect();
    let candidates: Vec<u32> = if *KERNEL_LISTS_CHILDREN {
        parents.iter().flat_map(|&parent| listed_children(parent)).collect()
    } else {
        numbered_entries("/proc".into()).collect()
    };
    let candidates = candidates.into_iter().filter_map(Process::read);
    candidates.filter(|process| parents.contains(&process.parent)).collect()
}

fn listed_children(pid: u32) -> Vec<u32> {
    let lists: String = numbered_entries(format!("/proc/{pid}/task"))
        .filter_map(|thread| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// `roots` and all below them, parents first.
pub(super) fn with_descendants(mut roots: Vec<Process>) -> Vec<Process> {
    let mut visited = 0;
    while visited < roots.len() {
        let generation = children(roots[visited..].iter().map(|process| process.pid));
        visited = roots.len();
        roots.extend(generation);
    }
    roots
}

/// All processes below this one, parents first.
pub(super) fn descendants() -> Vec<Process> {
    with_descendants(children([std::process::id()]))
}

pub(crate) fn numbered_entries(directory: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat = b"7 (\xff) Z 1 1\n) S 5 6 0 0 -1 0 0 0 0 0 1 2 3 4 20 0 1 0 99 0";
        let process = Process::parse(7, stat).unwrap();
        assert_eq!((process.parent, process.group, process.identity()), (5, 6, (7, 99)));
        assert_eq!(process.cpu(), Duration::from_millis(100));
        assert!(!process.has_ended());
    }
}
