//! What a session's containers have on this machine: `sandboxes/REF` in the state directory.
//!
//! | Name | Holds | In the container |
//! |---|---|---|
//! | `id`, `token`, `lock`, `log` | what lasts from one container to the next | no |
//! | `run` | the daemon's state directory and socket, made anew for each container | `/agentd` |
//! | `workspace` | `repo`, until the store has it | `/workspace` |

use std::path::{Path, PathBuf};

/// One session's directory. It may not exist.
#[derive(Clone)]
pub struct SandboxDirectory(PathBuf);

impl SandboxDirectory {
    /// `reference` must be a well-formed one.
    pub fn new(state_dir: &Path, reference: &str) -> Self {
        Self(Self::parent(state_dir).join(reference))
    }

    /// The directory that holds every session's.
    pub fn parent(state_dir: &Path) -> PathBuf {
        state_dir.join("sandboxes")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file with the id under which the container's daemon owns the session.
    pub fn id_file(&self) -> PathBuf {
        self.0.join("id")
    }

    /// The socket of the container's daemon.
    pub fn socket(&self) -> PathBuf {
        self.run().join("state/agentd.sock")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    pub fn workspace(&self) -> PathBuf {
        self.0.join("workspace")
    }
}
