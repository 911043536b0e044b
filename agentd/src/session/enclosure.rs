//! Sessions that run only in containers, and what the CLI needs of this daemon to start one.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use agentd_checkpoint::Store;
use agentd_types::{ApiError, ContainerConfig, Result, SandboxDirectory, SessionRef, cannot};
use humantime::format_duration;
use serde::{Deserialize, Serialize};

use super::{Host, error::Error, journal::record::Summary};
use crate::config::Config;

/// The kind of container that a session runs in. It is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub provider: String,
    pub preset: String,
    /// The one Environment that the container is given.
    pub environment: Option<String>,
}

/// How this daemon stands to containers.
pub struct Containment {
    /// Set if it runs in one that the CLI started.
    enclosure: Option<ContainerConfig>,
    pub key_file: Option<PathBuf>,
    pub profiles_dir: Option<PathBuf>,
}

impl Containment {
    pub fn new(config: &Config) -> Result<Self> {
        let read = |path: &Path| {
            let bytes = fs::read(path).map_err(cannot("read", path))?;
            // It may hold the keys to the store, and the CLI may not live to delete it.
            fs::remove_file(path).ok();
            // The parser's own message could quote a credential.
            serde_json::from_slice(&bytes).map_err(|_| {
                let message = format!("{} is not of this release", path.display());
                ApiError::invalid(message, "Put the CLI's release of agentd in the image.")
            })
        };
        Ok(Self {
            enclosure: config.args.enclosure.as_deref().map(read).transpose()?,
            key_file: config.key_file.clone(),
            profiles_dir: config.args.profiles_dir.clone(),
        })
    }

    pub async fn open_store(&self, location: &str) -> Result<Store> {
        let Some(enclosure) = &self.enclosure else { return Ok(Store::open(location).await?) };
        let variables = enclosure.store_variables.clone().into_iter().collect();
        Ok(Store::open_with(location, variables).await?)
    }
}

/// The settings that a container's daemon takes over from this one. Paths are absolute.
pub struct Handover {
    pub key_file: Option<PathBuf>,
    pub profiles_dir: Option<PathBuf>,
    pub agents_dir: Option<PathBuf>,
    pub env_dir: Option<PathBuf>,
    /// What sessions take from the real home, relative to it.
    pub home_files: BTreeSet<String>,
    pub config: String,
    pub arguments: Vec<String>,
}

impl Host {
    pub fn handover(&self) -> Handover {
        let (settings, catalog) = (&self.settings, &self.catalog);
        let absolute = |path: &Option<PathBuf>| std::path::absolute(path.as_ref()?).ok();
        let mut config = toml::Table::new();
        config.insert("models".into(), catalog.models.clone().into());
        config.extend(catalog.default_model.clone().map(|it| ("default_model".into(), it.into())));
        config.insert("default_profile".into(), catalog.default_profile.clone().into());
        config.insert("git_host".into(), catalog.git_host.clone().into());
        let copied = self.profiles.all().flat_map(|profile| profile.home_files());
        // A session's commits get their author from these.
        let identity = [".gitconfig", ".config/git/config"];
        Handover {
            key_file: absolute(&settings.containment.key_file),
            profiles_dir: absolute(&settings.containment.profiles_dir),
            agents_dir: absolute(&catalog.agents_dir),
            env_dir: absolute(&catalog.env_dir),
            home_files: copied.chain(identity).map(String::from).collect(),
            config: config.to_string(),
            arguments: vec![
                format!("--lease={}", format_duration(settings.lease)),
                format!("--approval-timeout={}", format_duration(settings.approval_timeout)),
                format!("--keep-checkpoints={}", settings.keep_checkpoints),
            ],
        }
    }

    /// Set if this daemon runs in the container of this very session.
    pub(super) fn enclosure_of(&self, reference: &SessionRef) -> Option<&ContainerConfig> {
        self.settings.containment.enclosure.as_ref().filter(|it| it.session == reference.as_str())
    }

    pub(super) fn is_enclosed(&self) -> bool {
        self.settings.containment.enclosure.is_some()
    }

    /// Refuses to run a session's agent outside the container that it was given.
    pub(super) fn check_may_wake(&self, reference: &SessionRef, summary: &Summary) -> Result<()> {
        match &summary.container {
            Some(container) if self.enclosure_of(reference).is_none() => {
                Err(Error::NeedsContainer(container.provider.clone()).into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn sandbox_directory(&self, reference: &SessionRef) -> SandboxDirectory {
        SandboxDirectory::new(self.state.path(), reference.as_str())
    }
}
