//! What to run. A service's order is stored with its session, so a new field needs a default.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::TerminalSize;

/// It has no derived `Debug`, because a foreground command's variables may be secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ExecSpec {
    pub id: String,
    pub program: Program,
    /// Absolute, or relative to the workspace.
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub background: bool,
    #[serde(skip)]
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub open_input: bool,
    #[serde(skip)]
    pub terminal: Option<TerminalSize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Direct { program: OsString, args: Vec<OsString> },
    Shell(OsString),
}

impl std::fmt::Debug for ExecSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Order").field("id", &self.id).finish_non_exhaustive()
    }
}
