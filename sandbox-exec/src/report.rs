//! What a sandbox enforces on this kernel, and what it leaves open.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::confine::Abi;
use crate::policy::Network;

/// Every guarantee of a sandbox, and how far it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The mechanisms in use.
    pub tier: Tier,
    /// The version of Landlock in use, or 0 for none.
    pub landlock_abi: u32,
    /// The guarantees, in a fixed order.
    pub guarantees: Vec<Guarantee>,
}

/// A set of confinement mechanisms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tier {
    /// Nothing is confined.
    None,
    /// Landlock, seccomp, no capabilities and no new privileges.
    Base,
}

/// One thing that confined processes should be unable to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// A stable name, such as `file-writes`.
    pub name: String,
    /// How far it holds.
    pub status: Status,
    /// What holds, or what is left open.
    pub reason: String,
    /// How to close what is left open. Empty if it is enforced.
    pub fix: String,
}

/// How far a guarantee holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The kernel enforces all of it.
    Enforced,
    /// The kernel enforces some of it.
    Partial,
    /// Nothing enforces it.
    Unavailable,
}

const OWN_USER: &str = "run as a user that owns nothing else, or in a container of its own";

impl Report {
    pub(crate) fn base(abi: Abi, network: Network) -> Self {
        let mut guarantees = vec![
            file_reads(),
            file_writes(abi),
            Guarantee::open(
                "file-metadata",
                Status::Partial,
                "outside the policy, files can still be looked up, and the user's own can have \
                 their modes, times and extended attributes changed",
                OWN_USER,
            ),
            Guarantee::enforced("privileges", "no capabilities, and none can be gained"),
            Guarantee::enforced(
                "system-calls",
                "tracing, namespaces, mounts, io_uring, keyrings, BPF, terminal injection, unusual \
                 socket families and 32-bit calls are denied",
            ),
            Guarantee::enforced("descriptors", "only the three standard streams are inherited"),
            signals(abi),
            unix_sockets(abi),
            Guarantee::open(
                "other-processes",
                Status::Partial,
                "their memory and environment are unreadable, but their command lines are visible \
                 and their priority can be lowered",
                OWN_USER,
            ),
            Guarantee::open(
                "shared-devices",
                Status::Unavailable,
                "/dev/shm, System V IPC and the terminals in /dev/pts are shared with the user's \
                 other processes",
                OWN_USER,
            ),
        ];
        if network == Network::Off {
            let reason = "no IP socket can be opened, not even on loopback";
            guarantees.push(Guarantee::enforced("network", reason));
        }
        if let Some(cap) = abi.cap {
            guarantees.push(Guarantee::open(
                "landlock-abi",
                Status::Partial,
                format!("AGENTD_LANDLOCK_ABI caps the Landlock ABI at {cap}"),
                "unset AGENTD_LANDLOCK_ABI",
            ));
        }
        Self { tier: Tier::Base, landlock_abi: abi.version, guarantees }
    }

    pub(crate) fn unconfined(abi: Abi, network: Network) -> Self {
        let reason = match abi.version {
            0 => format!("--no-sandbox was given, and {}", abi.why_absent()),
            _ => "--no-sandbox was given".into(),
        };
        let fix = "leave out --no-sandbox, on a kernel with Landlock";
        let guarantees = (Self::base(Abi { cap: None, ..abi }, network).guarantees.iter())
            .map(|each| Guarantee::open(&each.name, Status::Unavailable, &reason, fix))
            .collect();
        Self { tier: Tier::None, landlock_abi: 0, guarantees }
    }
}

fn file_reads() -> Guarantee {
    if nix::unistd::geteuid().is_root() {
        let reason = "only the policy's paths and the system's can be read, but as root that \
                      includes secrets such as /etc/shadow";
        return Guarantee::open("file-reads", Status::Partial, reason, "run as another user");
    }
    Guarantee::enforced("file-reads", "only the policy's paths and the system's can be read")
}

fn file_writes(abi: Abi) -> Guarantee {
    let cost = match abi.version {
        1 => "; below ABI 2, truncate(2) and moves between directories fail on those too",
        2 => "; below ABI 3, truncate(2) fails on those too",
        _ => "",
    };
    let reason = format!("only the policy's paths and the shared devices can be written{cost}");
    Guarantee::enforced("file-writes", reason)
}

fn signals(abi: Abi) -> Guarantee {
    if abi.version >= 6 {
        return Guarantee::enforced("signals", "no process outside the sandbox can be signalled");
    }
    let reason = "below Landlock ABI 6, any process of the same user can be signalled";
    Guarantee::open("signals", Status::Unavailable, reason, "use Linux 6.12 or newer")
}

fn unix_sockets(abi: Abi) -> Guarantee {
    let name = "unix-sockets";
    let fix = "use a kernel with Landlock ABI 9, or keep sockets such as Docker's from this user";
    match abi.version {
        9.. => Guarantee::enforced(name, "only its own and those in writable paths can be reached"),
        6.. => {
            let reason = "below Landlock ABI 9, any socket file open to the user can be reached";
            Guarantee::open(name, Status::Partial, reason, fix)
        }
        _ => {
            let reason = "below Landlock ABI 6, any Unix socket open to the user can be reached";
            Guarantee::open(name, Status::Unavailable, reason, fix)
        }
    }
}

impl Guarantee {
    fn enforced(name: &str, reason: impl Into<String>) -> Self {
        Self::open(name, Status::Enforced, reason, "")
    }

    fn open(name: &str, status: Status, reason: impl Into<String>, fix: &str) -> Self {
        Self { name: name.into(), status, reason: reason.into(), fix: fix.into() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tier {}, Landlock ABI {}", self.tier, self.landlock_abi)?;
        for Guarantee { name, status, reason, fix } in &self.guarantees {
            write!(f, "\n{name:<16} {status:<12} {reason}")?;
            if !fix.is_empty() {
                write!(f, " (fix: {fix})")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Base => "base",
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Enforced => "enforced",
            Self::Partial => "partial",
            Self::Unavailable => "unavailable",
        })
    }
}
