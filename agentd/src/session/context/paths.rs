//! A session's directories in the state directory.

use std::path::{Path, PathBuf};

use agentd_types::{Result, cannot};

use crate::disk::unblock;

#[derive(Clone)]
pub struct SessionPaths {
    /// The parent of `home`, `tmp` and `local_store`. A restarted daemon recovers each session that
    /// has this directory.
    pub private_dir: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
    /// Takes the place of the store for a session that was started with `--no-session`.
    pub local_store: PathBuf,
    /// Where the workspace is, if it is a managed one.
    pub managed_workspace: PathBuf,
}

impl SessionPaths {
    pub fn new(private_dir: PathBuf, managed_workspace: PathBuf) -> Self {
        Self {
            home: private_dir.join("home"),
            tmp: private_dir.join("tmp"),
            local_store: private_dir.join("journal"),
            private_dir,
            managed_workspace,
        }
    }

    pub async fn remove_all(&self) -> Result<()> {
        remove_tree(&self.managed_workspace).await?;
        remove_tree(&self.private_dir).await
    }

    /// Removes the private directory only if it holds nothing that could be unsaved.
    pub async fn remove_private_dir_if_empty(&self) {
        tokio::fs::remove_dir(&self.private_dir).await.ok();
    }
}

/// Removes a directory and all that it holds. It need not exist.
pub async fn remove_tree(path: &Path) -> Result<()> {
    let path = path.to_owned();
    unblock(move || agentd_checkpoint::remove_tree(&path).map_err(cannot("remove", &path))).await
}
