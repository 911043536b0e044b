//! Implements [`Provider`] with the local daemon.

use agentd_client::{Address, Client, Token};
use agentd_types::Locations;
use async_trait::async_trait;

use super::launcher::Launcher;
use crate::{
    error::{Result, from_api_error},
    providers::provider::{
        Endpoint, FoundSandbox, Provider, RemoveScope, SandboxRequest, Selector,
    },
    token,
};

/// All of this provider's sessions share one daemon, which exits by itself when it is idle. So no
/// sandbox belongs to any one session, and there is none to find or remove.
pub struct LocalProvider {
    endpoint: Endpoint,
    /// This is None if the daemon must not be started, because the user gave its address.
    launcher: Option<Launcher>,
}

impl LocalProvider {
    /// Starts the local daemon if it is not running, and again whenever it is needed later.
    pub async fn start_on_demand(locations: &Locations) -> Result<Self> {
        let launcher = Launcher::new(locations).map_err(from_api_error)?;
        // The token is read second, because a daemon creates it on its first start.
        launcher.ensure_running().await?;
        let token = token::read(locations).await?;
        let endpoint = Endpoint { address: launcher.address().clone(), token };
        Ok(Self { endpoint, launcher: Some(launcher) })
    }

    /// Uses a local daemon that someone else has started.
    pub fn already_running(address: Address, token: Token) -> Self {
        Self { endpoint: Endpoint { address, token }, launcher: None }
    }

    /// Connects with a client that starts the daemon again if it exits, where that is allowed.
    pub async fn connect(&self) -> Result<Client> {
        let Endpoint { address, token } = self.endpoint.clone();
        let mut builder = Client::builder(address, token);
        if let Some(launcher) = self.launcher.clone() {
            builder = builder.on_unreachable(move || {
                let launcher = launcher.clone();
                async move { launcher.ensure_running().await }
            });
        }
        builder.connect().await
    }
}

#[async_trait]
impl Provider for LocalProvider {
    async fn ensure(&self, _: &SandboxRequest) -> Result<Endpoint> {
        if let Some(launcher) = &self.launcher {
            launcher.ensure_running().await?;
        }
        Ok(self.endpoint.clone())
    }

    async fn find(&self, _: Selector<'_>) -> Vec<FoundSandbox> {
        Vec::new()
    }

    async fn remove(&self, _: &SandboxRequest, _: RemoveScope) -> Result<()> {
        Ok(())
    }
}
