//! What a daemon knows about the container that a sandbox provider has started it in.

use std::{fs, path::Path};

use agentd_checkpoint::Store;
use agentd_journal::Summary;
use agentd_types::{ApiError, ContainerConfig, Result, SessionRef, cannot};

use crate::session::error::SessionError;

/// A daemon in a provider's container runs one session only. The default is a daemon outside one.
#[derive(Default)]
pub struct ContainerSettings(Option<ContainerConfig>);

impl ContainerSettings {
    /// Reads and deletes the file that the provider left for this daemon, if there is one.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(path) = file else { return Ok(Self::default()) };
        let bytes = fs::read(path).map_err(cannot("read", path))?;
        // The file may hold the keys to the store, and the provider may not live to delete it.
        fs::remove_file(path).ok();
        // The parser's own message is dropped, because it could quote one of those keys.
        let config = serde_json::from_slice(&bytes).map_err(|_| {
            let message = format!("{} is not of this release", path.display());
            ApiError::invalid(message, "Put the CLI's release of agentd in the image.")
        })?;
        Ok(Self(Some(config)))
    }

    /// Opens the store with the provider's variables, or else with this process's.
    pub async fn open_store(&self, location: &str) -> Result<Store> {
        let Some(config) = &self.0 else { return Ok(Store::open(location).await?) };
        let variables = config.store_variables.clone().into_iter().collect();
        Ok(Store::open_with(location, variables).await?)
    }

    /// The variables that name the proxy of the machine outside the container.
    pub fn proxy_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().flat_map(|config| &config.proxy_variables)
    }

    pub fn is_in_container(&self) -> bool {
        self.0.is_some()
    }

    /// Returns the container's config if the container was made for this session.
    pub fn config_for(&self, reference: &SessionRef) -> Option<&ContainerConfig> {
        self.0.as_ref().filter(|config| config.session == reference.as_str())
    }

    /// Refuses a session other than the one that the container was made for.
    pub fn check_may_handle(&self, reference: &SessionRef) -> Result<()> {
        if self.is_in_container() && self.config_for(reference).is_none() {
            let message = "this daemon runs only the session that its container was made for";
            return Err(ApiError::invalid(message, "Ask the daemon outside the container."));
        }
        Ok(())
    }

    /// Refuses to run a session's agent outside the container that the session asks for.
    pub fn check_may_wake(&self, reference: &SessionRef, summary: &Summary) -> Result<()> {
        match &summary.container {
            Some(container) if self.config_for(reference).is_none() => {
                Err(SessionError::NeedsContainer(container.provider.clone()).into())
            }
            _ => Ok(()),
        }
    }
}
