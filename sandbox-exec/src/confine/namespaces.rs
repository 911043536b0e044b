//! The steps that put a process in namespaces of its own. A host may refuse any of them.

use std::os::fd::AsRawFd;
use std::path::Path;
use std::{fs, io};

use caps::{CapSet, Capability};
use nix::errno::Errno;
use nix::unistd::{Pid, getegid, geteuid};
use rustix::net::{AddressFamily, SocketType};
use serde::{Deserialize, Serialize};

use super::host_pids::HostPidResolver;
use super::mounts::{self, Mount, MountKind};
use super::{PathAccess, PathRule};
use crate::Error;

const FAILING_STEP_VARIABLE: &str = "AGENTD_NAMESPACES";
pub(crate) const TMP: &str = "/tmp";
pub(crate) const RUN: &str = "/run";

/// What the namespace tier adds to a confinement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NamespaceConfig {
    /// Parents come before their children.
    pub(crate) mounts: Vec<Mount>,
    /// Whether the sandbox has a network namespace.
    pub(crate) own_network: bool,
    /// Whether the start is refused if the namespaces cannot be set up.
    pub(crate) required: bool,
    /// A step that is made to fail on purpose, to imitate a stricter host.
    pub(crate) failing_step: Option<SetupStep>,
}

/// Why a sandbox has no namespaces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum NoNamespacesReason {
    /// The policy asks for none.
    TurnedOff,
    /// Setting them up failed with this message.
    Failed(String),
}

/// The steps of setting up the namespaces, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SetupStep {
    /// Fork a child into the new namespaces.
    Create,
    /// Write the child's user and group id maps.
    MapIds,
    /// Rearrange the file system.
    Mount,
    /// Mount a `/proc` for the new PID namespace.
    Proc,
    /// Bring up the loopback interface of the new network namespace.
    Loopback,
}

impl SetupStep {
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

    /// The step that `AGENTD_NAMESPACES=fail:STEP` names, if that variable is set.
    pub(crate) fn forced_to_fail() -> Result<Option<Self>, Error> {
        let value = std::env::var_os(FAILING_STEP_VARIABLE).unwrap_or_default();
        if value.is_empty() {
            return Ok(None);
        }
        let value = value.to_string_lossy().into_owned();
        let name = value.trim().strip_prefix("fail:");
        match Self::ALL.into_iter().find(|step| name == Some(step.name())) {
            Some(step) => Ok(Some(step)),
            None => {
                let steps = Self::ALL.map(Self::name).join(", ");
                Err(Error::UnknownNamespaceStep { value, steps })
            }
        }
    }
}

impl NamespaceConfig {
    /// Runs one step. The error is a message that names the step.
    pub(super) fn run_step<T>(
        &self,
        step: SetupStep,
        run: impl FnOnce() -> io::Result<T>,
    ) -> Result<T, String> {
        let name = step.name();
        if self.failing_step == Some(step) {
            return Err(format!(
                "the step {name} failed, as {FAILING_STEP_VARIABLE}=fail:{name} asks"
            ));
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

    /// Runs the remaining steps in the first process of the namespaces, after its ids are mapped.
    pub(super) fn set_up(&self, needs_host_pids: bool) -> Result<Option<HostPidResolver>, String> {
        self.run_step(SetupStep::Mount, || {
            mounts::apply(&self.mounts)?;
            std::env::set_current_dir("/")
        })?;
        let host_pids = self.run_step(SetupStep::Proc, || {
            let host_pids = needs_host_pids.then(HostPidResolver::open).transpose()?;
            mounts::replace_proc()?;
            Ok(host_pids)
        })?;
        self.run_step(SetupStep::Loopback, || {
            if self.own_network { bring_up_loopback() } else { Ok(()) }
        })?;
        Ok(host_pids)
    }

    /// The Landlock rules for the writable directories that exist only in the mount namespace.
    pub(super) fn private_directory_rules(&self) -> impl Iterator<Item = PathRule> {
        let is_moved = |mount: &Mount| mount.kind == MountKind::Writable && mount.source.is_some();
        self.mounts
            .iter()
            .filter(move |mount| mount.kind.is_private_directory() || is_moved(mount))
            .map(|mount| PathRule::required(mount.path().into(), PathAccess::Write))
    }

    /// Whether one of the [`private_directory_rules`](Self::private_directory_rules) stands in for the
    /// rule for a path of the host. That rule must then be left out. Its path may lead through the
    /// private home, where the agent could have put a link to anywhere.
    pub(super) fn supersedes_rule_for(&self, path: &Path) -> bool {
        self.mounts.iter().any(|mount| {
            mount.source().is_some_and(|source| path.starts_with(source))
                || (mount.kind == MountKind::PrivateHome && path.starts_with(mount.path()))
        })
    }

    pub(crate) fn hides(&self, directory: &str) -> bool {
        self.mounts
            .iter()
            .any(|mount| mount.path() == Path::new(directory) && mount.kind.hides_host_files())
    }

    /// Whether the sandbox has its own `directory` in place of the host's.
    pub(crate) fn replaces(&self, directory: &str) -> bool {
        self.mounts.iter().any(|mount| {
            mount.path() == Path::new(directory)
                && (mount.kind.is_private_directory() || mount.kind == MountKind::Devpts)
        })
    }
}

/// Maps each user and group id in the child's namespace to the same number outside it.
///
/// An unprivileged parent can map only its own ids. A privileged one maps all that it has, which
/// keeps the owners of files visible and lets the child change user.
pub(super) fn map_ids(child: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{child}/{file}"), text);
    let has =
        |capability| caps::has_cap(None, CapSet::Effective, capability).map_err(io::Error::other);
    if has(Capability::CAP_SETUID)? && has(Capability::CAP_SETGID)? {
        for file in ["uid_map", "gid_map"] {
            let own_map = fs::read_to_string(format!("/proc/self/{file}"))?;
            write(file, &identity_map(&own_map))?;
        }
        return Ok(());
    }
    write("setgroups", "deny")?;
    write("uid_map", &format!("{0} {0} 1", geteuid()))?;
    write("gid_map", &format!("{0} {0} 1", getegid()))
}

/// Each line of a map has three numbers: the first id inside, the first id outside, and a count.
fn identity_map(own_map: &str) -> String {
    let map_range = |line: &str| {
        let mut fields = line.split_whitespace();
        let first = fields.next()?;
        let count = fields.nth(1)?;
        Some(format!("{first} {first} {count}\n"))
    };
    own_map.lines().filter_map(map_range).collect()
}

fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    Ok(Errno::result(result).map(drop)?)
}
