//! What a session's containers have on this machine: `sandboxes/REF` in the state directory.
//!
//! | Name | Holds | In the container |
//! |---|---|---|
//! | `id`, `token`, `lock`, `log` | what lasts from one container to the next | no |
//! | `run` | the daemon's state directory and socket, made anew for each container | `/agentd` |
//! | `workspace` | `repo`, until the store has it | `/workspace` |

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use agentd_client::Address;
use serde::{Deserialize, Serialize};

/// What the CLI tells the daemon that it starts in a container.
#[derive(Deserialize, Serialize)]
#[non_exhaustive]
pub struct Enclosure {
    /// The only session that the daemon runs.
    pub session: String,
    /// That session's managed workspace.
    pub workspace: PathBuf,
    /// The engine that runs the container.
    pub provider: String,
    /// The preset that it was made from.
    pub preset: String,
    /// The variables that open the store. As the container's own they would show in `inspect`.
    pub store_variables: BTreeMap<String, String>,
}

/// One session's directory. It may not exist.
#[derive(Clone)]
pub struct SandboxDirectory(PathBuf);

impl SandboxDirectory {
    /// `reference` must be a well-formed one.
    pub fn new(state_dir: &Path, reference: &str) -> Self {
        Self(Self::parent(state_dir).join(reference))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether `owner` is the id of this directory's daemon, and that daemon no longer listens.
    pub async fn has_lost(&self, owner: &str) -> bool {
        let id = tokio::fs::read_to_string(self.0.join("id")).await;
        id.is_ok_and(|id| id == owner) && !self.listens().await
    }

    pub(crate) fn parent(state_dir: &Path) -> PathBuf {
        state_dir.join("sandboxes")
    }

    pub(crate) fn address(&self) -> Address {
        Address::Unix(self.run().join("state/agentd.sock"))
    }

    pub(crate) async fn listens(&self) -> bool {
        self.address().probe().await.is_ok()
    }

    pub(super) fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub(super) fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    pub(super) fn workspace(&self) -> PathBuf {
        self.0.join("workspace")
    }

    /// Reads a file of random digits, which is made if it is missing. Blocks.
    pub(super) fn secret(&self, name: &str) -> io::Result<String> {
        let path = self.0.join(name);
        if !path.exists() {
            let mut bytes = [0; 32];
            File::open("/dev/urandom")?.read_exact(&mut bytes)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            bytes.iter().try_for_each(|byte| write!(file, "{byte:02x}"))?;
            match file.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error)?,
                _ => {}
            }
        }
        fs::read_to_string(path)
    }
}

/// Makes a directory and its missing parents, for their owner alone.
pub fn make(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a file that is empty and private, and its missing parents.
pub fn create(path: &Path) -> io::Result<File> {
    path.parent().map(make).transpose()?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}
