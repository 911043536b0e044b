//! What a sandbox enforces on this kernel, and what it leaves open.

mod assess;
mod guarantee;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::guarantee::{Enforcement, Guarantee};
use crate::Confinement;

/// Every guarantee of a sandbox, and how much of each the kernel enforces.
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
    /// The base tier, inside user, mount, PID, IPC and UTS namespaces, and a network namespace unless
    /// the network is unrestricted.
    Namespace,
}

impl ConfinementReport {
    /// Describes a confinement that has been applied.
    pub(crate) fn new(applied: &Confinement) -> Self {
        let guarantees = assess::all(applied);
        if applied.no_sandbox {
            return Self { tier: Tier::None, landlock_abi: 0, guarantees };
        }
        let tier = if applied.has_namespaces() { Tier::Namespace } else { Tier::Base };
        Self { tier, landlock_abi: applied.abi.version, guarantees }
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
