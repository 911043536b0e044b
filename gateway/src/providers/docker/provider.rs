//! Implements [`Provider`] with containers on this machine.

use std::{path::PathBuf, sync::Arc};

use agentd_client::{Address, Token, v1::GetDaemonResponse};
use agentd_types::{SandboxDirectory, SessionRef};
use async_trait::async_trait;
use tokio::fs;

use super::container::SessionContainer;
use crate::{
    error::{Result, io_error},
    providers::{
        provider::{Endpoint, FoundSandbox, Provider, RemoveScope, SandboxRequest, Selector},
        startup,
    },
};

/// Each container's daemon listens on a socket in its session's [`SandboxDirectory`]. So finding a
/// container needs only the file system, and the engine is called only to start or remove one.
pub struct DockerProvider {
    state_dir: PathBuf,
    /// The description of the local daemon, whose store and settings the containers inherit.
    local_daemon: Arc<GetDaemonResponse>,
}

impl DockerProvider {
    pub fn new(state_dir: PathBuf, local_daemon: GetDaemonResponse) -> Self {
        Self { state_dir, local_daemon: Arc::new(local_daemon) }
    }

    fn directory(&self, reference: &SessionRef) -> SandboxDirectory {
        SandboxDirectory::new(&self.state_dir, reference.as_str())
    }

    fn container(&self, request: &SandboxRequest) -> Result<SessionContainer> {
        let directory = self.directory(&request.reference);
        SessionContainer::new(request, directory, self.local_daemon.clone())
    }

    /// All containers of a session have the same endpoint. No other daemon accepts its token.
    async fn endpoint(&self, reference: &SessionRef) -> Result<Endpoint> {
        let directory = self.directory(reference);
        let token = fs::read_to_string(directory.token_file())
            .await
            .map_err(|cause| io_error(&format!("use {}", directory.path().display()), cause))?;
        Ok(Endpoint { address: Address::Unix(directory.socket()), token: Token::new(&token)? })
    }

    /// The selected sessions that have a sandbox directory.
    async fn references(&self, selector: Selector<'_>) -> Vec<SessionRef> {
        let mut references = Vec::new();
        match selector {
            Selector::Session(reference) => {
                if fs::try_exists(self.directory(reference).path()).await.unwrap_or(false) {
                    references.push(reference.clone());
                }
            }
            Selector::Prefix(prefix) => {
                let parent = SandboxDirectory::parent(&self.state_dir);
                let Ok(mut entries) = fs::read_dir(parent).await else { return references };
                while let Ok(Some(entry)) = entries.next_entry().await {
                    if let Some(name) = entry.file_name().to_str()
                        && name.starts_with(prefix)
                        && let Ok(reference) = name.parse()
                    {
                        references.push(reference);
                    }
                }
            }
        }
        references
    }
}

#[async_trait]
impl Provider for DockerProvider {
    async fn ensure(&self, request: &SandboxRequest) -> Result<Endpoint> {
        self.container(request)?.ensure_running().await?;
        self.endpoint(&request.reference).await
    }

    async fn find(&self, selector: Selector<'_>) -> Vec<FoundSandbox> {
        let mut found = Vec::new();
        for reference in self.references(selector).await {
            let address = Address::Unix(self.directory(&reference).socket());
            let mut endpoint = None;
            if startup::is_listening(&address).await {
                endpoint = self.endpoint(&reference).await.ok();
            }
            found.push(FoundSandbox { reference, endpoint });
        }
        found
    }

    async fn remove(&self, request: &SandboxRequest, scope: RemoveScope) -> Result<()> {
        let container = self.container(request)?;
        match scope {
            RemoveScope::Sandbox => container.remove().await,
            RemoveScope::Files => container.delete_files().await,
        }
    }
}
