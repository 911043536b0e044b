//! One line of a report.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One thing that confined processes should be unable to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// A stable name, such as `file-writes`.
    pub name: String,
    /// How much of it the kernel enforces.
    pub status: Enforcement,
    /// What holds, or what is left open.
    pub reason: String,
    /// How to close what is left open. It is empty if the guarantee is enforced.
    pub fix: String,
}

/// How much of a guarantee the kernel enforces.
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

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Enforced => "enforced",
            Self::Partial => "partial",
            Self::Unavailable => "unavailable",
        })
    }
}

impl Guarantee {
    /// A guarantee that the caller adds to a report.
    pub fn new(name: &str, status: Enforcement, reason: String, fix: &str) -> Self {
        Self { name: name.into(), status, reason, fix: fix.into() }
    }
}
