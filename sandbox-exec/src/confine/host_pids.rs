//! Lets a spawner in a PID namespace learn the ids that its children have on the host.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::{PathAccess, PathRule, mounts};

/// Translates process ids. The `fdinfo` of a pidfd shows the process's id as that `/proc` numbers
/// it, so reading it in the host's `/proc` gives the id on the host.
pub(super) struct HostPidResolver {
    /// This process's `fdinfo` directory in the host's `/proc`. It is a detached mount, so that `..`
    /// does not lead to the rest of that `/proc`.
    fdinfo: OwnedFd,
}

impl HostPidResolver {
    /// Call this before `/proc` is replaced.
    pub(super) fn open() -> io::Result<Self> {
        let resolver = Self { fdinfo: mounts::clone_tree("/proc/self/fdinfo".as_ref())? };
        // Try it once, while the start can still fall back to the base tier.
        resolver.host_pid(std::process::id())?;
        Ok(resolver)
    }

    /// The Landlock rule that keeps the directory readable.
    pub(super) fn rule(&self) -> PathRule {
        let path = format!("/proc/self/fd/{}", self.fdinfo.as_raw_fd());
        PathRule::required(path.into(), PathAccess::Read)
    }

    /// The host's id for a process that has not been reaped.
    pub(super) fn host_pid(&self, pid: u32) -> io::Result<u32> {
        let pid = Pid::from_raw(pid.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        let name = pidfd.as_raw_fd().to_string();
        let file = openat(&self.fdinfo, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let info = io::read_to_string(File::from(file))?;
        let host_pid = info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
        host_pid.ok_or_else(|| io::Error::other("/proc does not show the process"))
    }
}
