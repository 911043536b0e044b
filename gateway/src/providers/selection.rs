//! Selects the provider for a session, by the name that `--sandbox-provider` gave it.

use std::{str::FromStr, sync::Arc};

use agentd_client::Error;

use super::provider::{FoundSandbox, Provider, SandboxRequest, Selector};
use crate::error::{Result, invalid_argument};

/// An implementation of [`Provider`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProviderKind {
    /// The local daemon, with no container.
    Local,
    /// Docker or Podman, which have the same API.
    Docker,
}

impl FromStr for ProviderKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "local" => Ok(Self::Local),
            "docker" | "podman" => Ok(Self::Docker),
            _ => Err(invalid_argument(
                format!("there is no provider {name:?}; the providers are local, docker, podman"),
                "Give one of them to --sandbox-provider.",
            )),
        }
    }
}

/// One provider of each kind.
#[derive(Clone)]
pub struct Providers {
    local: Arc<dyn Provider>,
    docker: Arc<dyn Provider>,
}

impl Providers {
    pub fn new(local: impl Provider + 'static, docker: impl Provider + 'static) -> Self {
        Self { local: Arc::new(local), docker: Arc::new(docker) }
    }

    pub fn select(&self, request: &SandboxRequest) -> Result<&dyn Provider> {
        let kind = match &request.sandbox {
            Some(sandbox) => sandbox.provider.parse()?,
            None => ProviderKind::Local,
        };
        match kind {
            ProviderKind::Local => Ok(self.local.as_ref()),
            ProviderKind::Docker => Ok(self.docker.as_ref()),
        }
    }

    /// Asks every provider, so that the caller need not read the sessions from the store first.
    pub async fn find(&self, selector: Selector<'_>) -> Vec<FoundSandbox> {
        let mut found = Vec::new();
        for provider in [&self.local, &self.docker] {
            found.extend(provider.find(selector).await);
        }
        found
    }
}
