//! How to run a session. These types are stored, so a new field needs a default.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Approve, Policy, ToolRules, UnknownFields};

/// How to run a session. It never changes, and holds the names of variables but not their values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub mode: Mode,
    /// The name of the profile that starts the agent.
    pub profile: String,
    /// What followed `--`, for a profile that has no program of its own.
    pub command: Vec<OsString>,
    pub options: Options,
    /// Where the agent starts, relative to the workspace.
    pub cwd: PathBuf,
    #[serde(with = "crate::stored_policy")]
    pub policy: Policy,
    /// The names of the variables that every start of the agent must be given.
    pub variables: Vec<String>,
    /// Overrides the daemon's `--idle-timeout`.
    pub idle_timeout: Option<Duration>,
    /// The most bytes of memory that the session's processes may use together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<u64>,
    /// Globs for the workspace's files that stay out of checkpoints.
    pub exclude: Vec<String>,
    /// The URL of the workspace's repository when the session began, to which a push goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// A line for the shell that runs at each wake, before the services and the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_wake: Option<String>,
    /// The name of the agent definition that the session was made from.
    pub agent: Option<String>,
    /// The name of the Environment whose variables the agent gets.
    pub environment: Option<String>,
    #[serde(default)]
    pub approve: Approve,
    #[serde(default, skip_serializing_if = "ToolRules::is_empty")]
    pub tool_rules: ToolRules,
    /// The person that the session works for, as the caller named them.
    pub user: Option<String>,
    /// The session is never written to the store.
    #[serde(default)]
    pub no_session: bool,
    /// The size that the agent's terminal starts with, if it has one.
    pub terminal: Option<TerminalSize>,
    /// The features without which the session must not run. A release that lacks one of them can
    /// list the session, but refuses to wake it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Spec {
    /// The spec of a session that runs `profile` with every setting at its default.
    pub fn new(mode: Mode, profile: impl Into<String>) -> Self {
        Self {
            mode,
            profile: profile.into(),
            command: Vec::new(),
            options: Options::new(),
            cwd: PathBuf::new(),
            policy: Policy::default(),
            variables: Vec::new(),
            idle_timeout: None,
            max_memory: None,
            exclude: Vec::new(),
            repository: None,
            on_wake: None,
            agent: None,
            environment: None,
            approve: Approve::default(),
            tool_rules: ToolRules::default(),
            user: None,
            no_session: false,
            terminal: None,
            features: BTreeSet::new(),
            unknown: UnknownFields::default(),
        }
    }
}

/// How an agent uses its standard streams.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// It does one task and prints its final answer.
    Print,
    /// It does one task and prints one event per line.
    Json,
    /// It reads and prints JSON lines for as long as it runs.
    Rpc,
}

/// Run options by their command-line name, without the dashes. A switch has an empty value.
pub type Options = BTreeMap<String, String>;

/// What an agent needs to resume its conversation, such as the conversation's id. An adapter reads
/// these values from the agent's output, and each checkpoint stores them.
pub type ResumeState = BTreeMap<String, String>;

/// A terminal's size in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// Where a session's processes find its directories. The host may keep them elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxPaths {
    pub workspace: PathBuf,
    pub home: PathBuf,
}
