//! Lets a spawner in a PID namespace learn the ids that its children have outside.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::{Access, Rule, mounts};

/// This process's `fdinfo` in the outer `/proc`, which shows a pidfd's process by its outer id. It
/// is a mount of its own, so that `..` does not lead to the rest of that `/proc`.
pub(crate) struct HostPids(OwnedFd);

impl HostPids {
    /// Call it before `/proc` is replaced.
    pub(super) fn open() -> io::Result<Self> {
        let pids = Self(mounts::clone_tree("/proc/self/fdinfo".as_ref())?);
        pids.of(std::process::id())?;
        Ok(pids)
    }

    pub(super) fn rule(&self) -> Rule {
        Rule::required(format!("/proc/self/fd/{}", self.0.as_raw_fd()).into(), Access::Read)
    }

    /// The outer id of a process that has not been reaped.
    pub(crate) fn of(&self, pid: u32) -> io::Result<u32> {
        let pid = Pid::from_raw(pid.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        let name = pidfd.as_raw_fd().to_string();
        let info = openat(&self.0, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let info = io::read_to_string(File::from(info))?;
        (info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok()))
            .ok_or_else(|| io::Error::other("/proc does not show the process"))
    }
}
