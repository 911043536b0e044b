//! What a sandbox enforces on this kernel, and what it leaves open.

mod guarantees;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Confinement;

/// Every guarantee of a sandbox, and how far it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConfinementReport {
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
    /// The base tier, inside user, mount, PID, IPC, UTS and perhaps network namespaces.
    Namespace,
}

/// One thing that confined processes should be unable to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// A stable name, such as `file-writes`.
    pub name: String,
    /// How far it holds.
    pub status: Enforcement,
    /// What holds, or what is left open.
    pub reason: String,
    /// How to close what is left open. Empty if it is enforced.
    pub fix: String,
}

/// How far a guarantee holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Enforcement {
    /// The kernel enforces all of it.
    Enforced,
    /// The kernel enforces some of it.
    Partial,
    /// Nothing enforces it.
    Unavailable,
}

impl ConfinementReport {
    /// Describes a confinement that has been applied.
    pub(crate) fn of(applied: &Confinement) -> Self {
        let (tier, landlock_abi) = match applied.namespaces {
            _ if applied.no_sandbox => (Tier::None, 0),
            Ok(_) => (Tier::Namespace, applied.abi.version),
            Err(_) => (Tier::Base, applied.abi.version),
        };
        Self { tier, landlock_abi, guarantees: guarantees::all(applied) }
    }
}

impl fmt::Display for ConfinementReport {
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
            Self::Namespace => "namespace",
        })
    }
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Enforced => "enforced",
            Self::Partial => "partial",
            Self::Unavailable => "unavailable",
        })
    }
}
