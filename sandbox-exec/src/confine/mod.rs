//! Confines a process. The base tier is Landlock, no capabilities, no new privileges, resource
//! limits and a seccomp filter; the namespace tier puts namespaces under those.

mod capabilities;
pub(crate) mod descriptors;
mod host_pids;
mod landlock;
pub(crate) mod launch;
pub(crate) mod limits;
pub(crate) mod mounts;
pub(crate) mod namespaces;
mod seccomp;
pub(crate) mod user;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use self::host_pids::HostPids;
pub(crate) use self::landlock::Abi;
use self::namespaces::{Absence, Layout};
use self::user::User;
use crate::Limits;
use crate::protocol::StartFailure;

const FIRST_ABI_WITH_TCP: u32 = 4;

/// A plan with nothing left to look up, so that a process with no environment can apply it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub(crate) abi: Abi,
    /// Of all the rest, only the change of user then applies.
    pub(crate) no_sandbox: bool,
    pub(crate) best_effort: bool,
    pub(crate) rules: Vec<Rule>,
    pub(crate) reach: Reach,
    pub(crate) limits: Limits,
    /// The user that the processes run as, changed or not.
    pub(crate) uid: u32,
    pub(crate) user: Option<User>,
    pub(crate) namespaces: Result<Layout, Absence>,
    /// Whether the processes stay in their starter's process group, to keep its terminal.
    pub(crate) foreground: bool,
}

/// How much of the network the policy allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reach {
    Everything,
    Hosts(Vec<String>),
    Nothing,
}

/// The IP sockets that Landlock and seccomp allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sockets {
    Any,
    /// TCP connections to the proxy's port.
    ProxyPort,
    None,
}

/// Allows one file, or one directory and all below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule {
    /// Not a `PathBuf`, which cannot be serialised unless it is UTF-8.
    path: OsString,
    pub(crate) access: Access,
    pub(crate) required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    /// Read, list and execute.
    Read,
    /// Everything but making devices.
    Write,
    /// Read, write and control, but neither create nor remove.
    Device,
    /// Write what exists, and nothing else.
    Output,
}

impl Rule {
    pub(crate) fn required(path: PathBuf, access: Access) -> Self {
        Self { path: path.into(), access, required: true }
    }

    /// A rule that is left out if its path cannot be opened.
    pub(crate) fn optional(path: PathBuf, access: Access) -> Self {
        Self { path: path.into(), access, required: false }
    }

    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }
}

impl Confinement {
    /// The user and group that the processes will run as, if the policy changes them.
    pub fn owner(&self) -> Option<(u32, u32)> {
        self.user.as_ref().map(|user| (user.uid, user.gid))
    }

    pub(crate) fn sockets(&self) -> Sockets {
        match self.reach {
            _ if self.no_sandbox || self.namespaces.is_ok() => Sockets::Any,
            Reach::Hosts(_) if self.abi.version >= FIRST_ABI_WITH_TCP => Sockets::ProxyPort,
            Reach::Everything | Reach::Hosts(_) => Sockets::Any,
            Reach::Nothing => Sockets::None,
        }
    }

    /// The hosts to run a proxy for, if anything makes the processes use it.
    pub(crate) fn proxied_hosts(&self) -> Option<&[String]> {
        let Reach::Hosts(hosts) = &self.reach else { return None };
        (self.namespaces.is_ok() || self.sockets() == Sockets::ProxyPort).then_some(hosts)
    }

    /// Turns to the base tier, unless the policy needs more.
    fn fall_back(&mut self, reason: String) -> Result<(), StartFailure> {
        if self.namespaces.as_ref().is_ok_and(|layout| layout.required) {
            return Err(StartFailure::NoNamespaces(reason));
        }
        if matches!(self.reach, Reach::Hosts(_)) && !self.best_effort {
            return Err(StartFailure::HostsNeedNamespaces(reason));
        }
        self.namespaces = Err(Absence::Failed(reason));
        Ok(())
    }

    /// Restricts this process, which must have one thread, and all that it starts, for good.
    fn restrict(&self, more: &[Rule], proxy_port: Option<u16>) -> Result<(), StartFailure> {
        let change_user = || self.user.as_ref().map_or(Ok(()), User::assume);
        if self.no_sandbox {
            return change_user();
        }
        let (abi, sockets) = (self.abi.version, self.sockets());
        let only_port = proxy_port.filter(|_| sockets == Sockets::ProxyPort);
        let is_visible = |rule: &&Rule| !self.namespaces.as_ref().is_ok_and(|it| it.moves(rule));
        limits::apply(self).map_err(StartFailure::of("the resource limits"))?;
        landlock::restrict(abi, self.rules.iter().filter(is_visible).chain(more), only_port)
            .map_err(StartFailure::of("Landlock"))?;
        capabilities::forbid_gaining().map_err(StartFailure::of("an empty bounding set"))?;
        change_user()?;
        capabilities::drop_all().map_err(StartFailure::of("an empty capability set"))?;
        self.user.as_ref().map_or(Ok(()), User::check_directories)?;
        seccomp::install(abi, sockets).map_err(StartFailure::of("seccomp"))
    }
}
