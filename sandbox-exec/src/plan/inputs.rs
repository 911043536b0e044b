//! What each step of planning reads.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::Policy;

/// Asks for a sandbox whose directories are at the same paths wherever the host keeps them. Only the
/// namespace tier can give that.
#[derive(Clone, Debug)]
pub struct FixedPaths {
    /// Whether that goes for the workspace as well as for the private home.
    pub includes_workspace: bool,
    /// The directories in which the agent keeps its state, relative to the home.
    pub agent_directories: Vec<PathBuf>,
}

/// The fields of a [`SandboxPlan`](super::SandboxPlan), and the real paths of its directories. A
/// real path is one whose symbolic links have been resolved.
pub(super) struct PlanInputs<'a> {
    pub(super) policy: &'a Policy,
    /// The workspace as the caller spelled it.
    pub(super) workspace: &'a Path,
    /// The private home as the caller spelled it.
    pub(super) home: Option<&'a Path>,
    pub(super) programs: &'a [PathBuf],
    pub(super) search_path: &'a OsStr,
    pub(super) variable_names: &'a [OsString],
    pub(super) fixed_paths: Option<&'a FixedPaths>,
    pub(super) real_workspace: PathBuf,
    pub(super) real_private_home: Option<PathBuf>,
    pub(super) real_tmp: Option<PathBuf>,
    /// The real paths that the sandbox must not reach.
    pub(super) hidden: Vec<PathBuf>,
    /// The real path of the user's own home.
    pub(super) user_home: Option<PathBuf>,
}

impl PlanInputs<'_> {
    /// The real paths of the workspace, the private home and the private temporary directory.
    pub(super) fn own_directories(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.real_workspace].into_iter().chain(&self.real_private_home).chain(&self.real_tmp)
    }
}
