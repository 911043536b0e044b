//! What a provider tells the daemon that it starts in a container.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The contents of the file that `agentd serve --enclosure` names.
#[derive(Deserialize, Serialize)]
pub struct ContainerConfig {
    /// The only session that the daemon runs.
    pub session: String,
    /// That session's managed workspace.
    pub workspace: PathBuf,
    /// The engine that runs the container.
    pub provider: String,
    /// The preset that the container was made from.
    pub preset: String,
    /// The variables that open the store. They are passed in this file because the engine's
    /// `inspect` would show them if they were in the container's environment.
    pub store_variables: BTreeMap<String, String>,
    /// The variables that name the company's proxy, which may hold a password too.
    #[serde(default)]
    pub proxy_variables: BTreeMap<String, String>,
}
