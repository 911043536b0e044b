//! What a sandbox is asked to allow, beyond the defaults.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    UnknownFields,
    text::{clean, parse_toml},
};

/// What confined processes may read, write and reach. The default lets them write the workspace,
/// a private home and a private temporary directory, read the system, and use the network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Further files and trees to read. A relative path starts at the workspace.
    pub read: Vec<PathBuf>,
    /// Further files and trees to read and write. A relative path starts at the workspace.
    pub write: Vec<PathBuf>,
    /// Whether the network may be used. Unset means on.
    pub network: Option<Network>,
    /// The only hosts that may be reached: `NAME`, `*.SUFFIX` or an address, with an optional `:PORT`, or
    /// a set such as `@npm`.
    pub allow_hosts: Vec<String>,
    /// Whether to add namespaces to the base tier. Unset means auto.
    pub namespaces: Option<Namespaces>,
    /// Accept an option that can be enforced only in part. It does not stand in for `no_sandbox`.
    pub best_effort: bool,
    /// Confine nothing.
    pub no_sandbox: bool,
    /// The user to run as, by name or as `UID[:GID]`. Only root can change user.
    pub run_as: Option<String>,
    /// Whether the user's toolchain download caches are shared and writable. Unset means yes.
    pub caches: Option<bool>,
    /// Make the settings and hooks of the workspace's git repository read-only.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub protect_git: bool,
    /// Give the agent its model providers' real keys, and not placeholders.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub real_keys: bool,
    /// Bounds on what the processes may use.
    pub limits: Limits,
    /// What a later release has added to a stored session's policy.
    #[serde(skip)]
    pub unknown: UnknownFields,
}

impl Policy {
    /// Reads a policy file. The error gives the line, and names a key that is misspelt.
    pub fn from_toml(text: &str) -> Result<Self, String> {
        parse_toml(&clean(text))
    }

    /// Lays `flags` over this policy: lists add up, and any other value that is set wins.
    #[must_use]
    pub fn merge(self, flags: Self) -> Self {
        Self {
            read: [self.read, flags.read].concat(),
            write: [self.write, flags.write].concat(),
            network: flags.network.or(self.network),
            allow_hosts: [self.allow_hosts, flags.allow_hosts].concat(),
            namespaces: flags.namespaces.or(self.namespaces),
            best_effort: self.best_effort || flags.best_effort,
            no_sandbox: self.no_sandbox || flags.no_sandbox,
            run_as: flags.run_as.or(self.run_as),
            caches: flags.caches.or(self.caches),
            protect_git: self.protect_git || flags.protect_git,
            real_keys: self.real_keys || flags.real_keys,
            unknown: self.unknown,
            limits: Limits {
                processes: flags.limits.processes.or(self.limits.processes),
                open_files: flags.limits.open_files.or(self.limits.open_files),
                core_bytes: flags.limits.core_bytes.or(self.limits.core_bytes),
            },
        }
    }
}

/// Resource limits. One that is unset has its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Processes and threads in the sandbox.
    pub processes: Option<u64>,
    /// Open descriptors in each process.
    pub open_files: Option<u64>,
    /// The size of a core dump, in bytes.
    pub core_bytes: Option<u64>,
}

/// Whether confined processes may use the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    /// Any address may be reached.
    On,
    /// Only the sandbox's own listeners can be reached, and an agent's model.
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
