//! What all the sessions of one daemon share.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use agentd_adapters::Profiles;
use agentd_checkpoint::Store;
use agentd_types::{Result, SessionRef, cannot};
use tokio_util::sync::CancellationToken;

use super::{Containment, feed::Feed, progress::Board, variables::Vault};
use crate::{catalog::Catalog, disk::unblock, state_dir::StateDir};

/// The daemon's settings for its sessions.
pub struct Settings {
    /// Where others can reach this daemon.
    pub address: String,
    pub metrics_address: Option<String>,
    pub idle_timeout: Duration,
    pub approval_timeout: Duration,
    pub lease: Duration,
    /// How many unlabelled checkpoints a session keeps.
    pub keep_checkpoints: usize,
    /// How many sessions may be awake.
    pub max_sessions: usize,
    pub is_encrypted: bool,
    pub containment: Containment,
    /// The home that profiles copy their files from.
    pub real_home: Option<PathBuf>,
    /// The daemon's own files, which no session may reach.
    pub hidden: Vec<PathBuf>,
}

pub struct Host {
    pub settings: Settings,
    pub state: StateDir,
    pub store: Store,
    pub profiles: Profiles,
    pub catalog: Catalog,
    pub board: Board,
    pub(super) vault: Vault,
    pub(super) feed: Feed,
    /// Cancelled when the daemon starts to exit.
    pub(super) exiting: CancellationToken,
}

impl Host {
    pub fn new(
        settings: Settings,
        state: StateDir,
        store: Store,
        profiles: Profiles,
        catalog: Catalog,
    ) -> Self {
        let (board, vault, feed, exiting) = Default::default();
        Self { settings, state, store, profiles, catalog, board, vault, feed, exiting }
    }

    pub(super) fn store_of(&self, reference: &SessionRef) -> Store {
        self.store.with_prefix(reference.as_str())
    }

    pub(super) fn places(&self, reference: &SessionRef) -> Places {
        let private = self.state.sessions().join(reference.as_str());
        Places {
            home: private.join("home"),
            journal: private.join("journal"),
            tmp: private.join("tmp"),
            private,
            managed_workspace: match self.enclosure_of(reference) {
                Some(enclosure) => enclosure.workspace.clone(),
                None => self.state.workspaces().join(reference.as_str()),
            },
        }
    }
}

/// A session's directories under the state directory.
#[derive(Clone)]
pub struct Places {
    /// Holds the next three. While it exists, a restarted daemon looks at the session.
    pub private: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
    /// Stands in for the store under `--no-session`.
    pub journal: PathBuf,
    pub managed_workspace: PathBuf,
}

impl Places {
    pub async fn remove_all(&self) -> Result<()> {
        remove(&self.managed_workspace).await?;
        remove(&self.private).await
    }
}

pub async fn remove(path: &Path) -> Result<()> {
    let path = path.to_owned();
    unblock(move || agentd_checkpoint::remove_tree(&path).map_err(cannot("remove", &path))).await
}
