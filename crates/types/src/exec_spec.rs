//! A command to run beside a session's agent. A service's spec is stored with its session, so a
//! new field needs a default.

use std::{collections::BTreeMap, ffi::OsString, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{TerminalSize, UnknownFields};

/// What to run. Its `Debug` shows only the id, because a command's variables may be secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ExecSpec {
    pub id: String,
    pub program: Program,
    /// An absolute path, or one that is relative to the workspace.
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    /// The command is a service: it does not keep the session awake, and each wake starts it again.
    pub background: bool,
    /// The ports on which earlier services listened when this one first started. A wake waits for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited_ports: Vec<u16>,
    #[serde(skip)]
    pub timeout: Option<Duration>,
    /// Its stdin stays open until a client closes it.
    #[serde(skip)]
    pub open_input: bool,
    #[serde(skip)]
    pub terminal: Option<TerminalSize>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// A program and its arguments, which no shell sees.
    Direct { program: OsString, args: Vec<OsString> },
    /// A line for a shell to run.
    Shell(OsString),
}

impl fmt::Debug for ExecSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExecSpec").field("id", &self.id).finish_non_exhaustive()
    }
}
