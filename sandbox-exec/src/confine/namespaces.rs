//! The steps that put a process in namespaces of its own, any of which a host may refuse.

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{fs, io};

use nix::errno::Errno;
use nix::unistd::{Pid, getegid, geteuid};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::{CapabilitySet, capabilities};
use serde::{Deserialize, Serialize};

use super::mounts::{self, Kind, Mount};
use super::{Access, HostPids, Rule};
use crate::Error;

const FAULT_VARIABLE: &str = "AGENTD_NAMESPACES";
pub(crate) const TMP: &str = "/tmp";

/// What the namespace tier adds to a confinement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) mounts: Vec<Mount>,
    /// The private temporary directory as `TMPDIR` names it, if it moves to `/tmp`.
    pub(crate) moved_tmp: Option<OsString>,
    pub(crate) own_network: bool,
    /// Whether the start is refused without them.
    pub(crate) required: bool,
    /// The step that fails on purpose, to imitate a stricter host.
    pub(crate) fault: Option<Step>,
}

/// Why a sandbox has no namespaces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Absence {
    TurnedOff,
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Step {
    Create,
    MapIds,
    Mount,
    Proc,
    Loopback,
}

impl Step {
    const ALL: [Self; 5] = [Self::Create, Self::MapIds, Self::Mount, Self::Proc, Self::Loopback];

    fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::MapIds => "map-ids",
            Self::Mount => "mount",
            Self::Proc => "proc",
            Self::Loopback => "loopback",
        }
    }

    /// The step that `AGENTD_NAMESPACES=fail:STEP` names.
    pub(crate) fn forced_to_fail() -> Result<Option<Self>, Error> {
        let Some(value) = std::env::var_os(FAULT_VARIABLE).filter(|value| !value.is_empty()) else {
            return Ok(None);
        };
        let value = value.to_string_lossy().into_owned();
        let is_named = |step: &Self| value.trim().strip_prefix("fail:") == Some(step.name());
        let step = Self::ALL.into_iter().find(is_named);
        let steps = || Self::ALL.map(Self::name).join(", ");
        step.map(Some).ok_or_else(|| Error::NamespaceFault { value, steps: steps() })
    }
}

impl Layout {
    /// Runs a step, and names it if it fails.
    pub(super) fn step<T>(
        &self,
        step: Step,
        run: impl FnOnce() -> io::Result<T>,
    ) -> Result<T, String> {
        let name = step.name();
        if self.fault == Some(step) {
            return Err(format!("the step {name} failed, as {FAULT_VARIABLE}=fail:{name} asks"));
        }
        run().map_err(|error| format!("the step {name} failed: {error}"))
    }

    pub(super) fn clone_flags(&self) -> libc::c_int {
        let network = if self.own_network { libc::CLONE_NEWNET } else { 0 };
        libc::CLONE_NEWUSER
            | libc::CLONE_NEWNS
            | libc::CLONE_NEWPID
            | libc::CLONE_NEWIPC
            | libc::CLONE_NEWUTS
            | network
    }

    /// The steps of the first process in the namespaces, once its ids are mapped.
    pub(super) fn furnish(&self, wants_host_pids: bool) -> Result<Option<HostPids>, String> {
        self.step(Step::Mount, || {
            mounts::arrange(&self.mounts).and_then(|()| std::env::set_current_dir("/"))
        })?;
        let host_pids = self.step(Step::Proc, || {
            let host_pids = wants_host_pids.then(HostPids::open).transpose()?;
            mounts::replace_proc().map(|()| host_pids)
        })?;
        self.step(Step::Loopback, || if self.own_network { raise_loopback() } else { Ok(()) })?;
        Ok(host_pids)
    }

    /// The rules for the writable directories that exist only in the namespace.
    pub(super) fn rules(&self) -> impl Iterator<Item = Rule> {
        (self.mounts.iter())
            .filter(|mount| matches!(mount.kind, Kind::Moved(_) | Kind::Memory))
            .map(|mount| Rule::required(mount.path().into(), Access::Write))
    }

    /// Whether the directory of a rule has left its own path.
    pub(super) fn moves(&self, rule: &Rule) -> bool {
        let is_source = |kind: &Kind| matches!(kind, Kind::Moved(source) if *source == rule.path);
        self.mounts.iter().any(|mount| is_source(&mount.kind))
    }

    /// Whether `directory` is the sandbox's own, and not the host's.
    pub(crate) fn replaces(&self, directory: &str) -> bool {
        self.mounts.iter().any(|mount| {
            mount.path() == Path::new(directory)
                && matches!(mount.kind, Kind::Moved(_) | Kind::Memory | Kind::Terminals)
        })
    }
}

/// Gives every id the number that it has outside. Only a privileged parent can map more than its
/// own, which keeps files' owners visible and lets the child change user.
pub(super) fn map_ids(child: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{child}/{file}"), text);
    if capabilities(None)?.effective.contains(CapabilitySet::SETUID | CapabilitySet::SETGID) {
        return ["uid_map", "gid_map"].into_iter().try_for_each(|file| {
            write(file, &identity_map(&fs::read_to_string(format!("/proc/self/{file}"))?))
        });
    }
    write("setgroups", "deny")?;
    write("uid_map", &format!("{0} {0} 1", geteuid()))?;
    write("gid_map", &format!("{0} {0} 1", getegid()))
}

fn identity_map(own_map: &str) -> String {
    let range = |line: &str| {
        let mut fields = line.split_whitespace();
        Some(format!("{0} {0} {1}\n", fields.next()?, fields.nth(1)?))
    };
    own_map.lines().filter_map(range).collect()
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    Ok(Errno::result(result).map(drop)?)
}
