//! What a sandbox is asked to allow, beyond the defaults.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What confined processes may read, write and reach. The default lets them write the workspace,
/// a private home and a private temporary directory, read the system, and use the network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// Further files and trees to read. A relative path starts at the workspace.
    pub read: Vec<PathBuf>,
    /// Further files and trees to read and write. A relative path starts at the workspace.
    pub write: Vec<PathBuf>,
    /// Whether the network may be used. Unset means on.
    pub network: Option<Network>,
    /// The only hosts that may be reached, as `HOST[:PORT]`. No tier enforces this, so a policy
    /// that lists any is refused.
    pub allow_hosts: Vec<String>,
    /// Whether to add namespaces to the base tier. Unset means auto.
    pub namespaces: Option<Namespaces>,
    /// Accept an option that can be enforced only in part. It does not stand in for `no_sandbox`.
    pub best_effort: bool,
    /// Confine nothing.
    pub no_sandbox: bool,
}

/// Whether confined processes may use the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Any address may be reached.
    On,
    /// No IP socket can be opened.
    Off,
}

/// Whether to add namespaces to the base tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Namespaces {
    /// Use the strongest tier that is available.
    Auto,
    /// Refuse to start without namespaces.
    On,
    /// Use the base tier alone.
    Off,
}
