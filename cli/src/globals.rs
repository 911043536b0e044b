//! The flags that every command takes, with their variables and defaults.

use std::{
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use agentd_client::ClientBuilder;
use clap::builder::NonEmptyStringValueParser;

use crate::{Address, Refusal};

// The variables are read here and not by clap, so that an empty one counts as unset.
#[allow(missing_docs, reason = "clap would show a doc comment as the program's description")]
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The daemon: unix:PATH, HOST:PORT or https://HOST:PORT. Without it, a local one is started
    /// when needed [env: AGENTD_ADDR]
    #[arg(long, visible_alias = "url", global = true)]
    addr: Option<String>,
    /// The file with the token [env: AGENTD_TOKEN_FILE, or AGENTD_TOKEN for the token itself]
    /// [default: STATE_DIR/token]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The CA of an https:// daemon, as PEM [env: AGENTD_TLS_CA] [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A PEM certificate to show to an https:// daemon [env: AGENTD_TLS_CLIENT_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    tls_client_cert: Option<PathBuf>,
    /// The PEM key of --tls-client-cert [env: AGENTD_TLS_CLIENT_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    tls_client_key: Option<PathBuf>,
    /// The local daemon's directory [env: AGENTD_STATE_DIR] [default: $XDG_STATE_HOME/agentd]
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Where sessions are saved [env: AGENTD_STORE] [default: STATE_DIR/store]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    store: Option<String>,
    /// Print one JSON value, and errors as one JSON line
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[arg(skip)]
    configured: Configured,
}

/// What the config file says of the global flags.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Configured {
    /// For `--state-dir`.
    pub state_dir: Option<PathBuf>,
    /// For `--store`.
    pub store: Option<OsString>,
    /// For `--token-file`.
    pub token_file: Option<PathBuf>,
}

impl Globals {
    /// Falls back on `configured` where there is neither a flag nor a variable.
    #[must_use]
    pub fn over(self, configured: Configured) -> Self {
        Self { configured, ..self }
    }

    /// The state directory, as an absolute path. It may not exist.
    pub fn state_dir(&self) -> Result<PathBuf, Refusal> {
        let xdg = || variable("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let home = || env::home_dir().map(|home| home.join(".local/state"));
        let dir = (self.state_dir.clone())
            .or_else(|| variable("AGENTD_STATE_DIR").map(PathBuf::from))
            .or_else(|| self.configured.state_dir.clone())
            .or_else(|| xdg().or_else(home).map(|base| base.join("agentd")));
        absolute(&dir.ok_or_else(|| {
            Refusal::invalid(
                "there is no state directory, because HOME is not set",
                "Pass --state-dir or set AGENTD_STATE_DIR.",
            )
        })?)
    }

    /// The directory of the user's settings, if there is a home. It may not exist.
    pub fn config_dir() -> Option<PathBuf> {
        let xdg = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        Some(xdg.or_else(|| Some(env::home_dir()?.join(".config")))?.join("agentd"))
    }

    /// The config file: that of `AGENTD_CONFIG`, or else the usual one if it exists.
    pub fn config_file() -> Option<PathBuf> {
        let usual = || Some(Self::config_dir()?.join("config.toml")).filter(|it| it.exists());
        variable("AGENTD_CONFIG").map(PathBuf::from).or_else(usual)
    }

    /// The store: a URL as it was given, or the absolute path of a directory.
    pub fn store(&self) -> Result<String, Refusal> {
        let store = match self.given_store() {
            Some(url) if url.to_string_lossy().contains("://") => url,
            Some(dir) => absolute(Path::new(&dir))?.into(),
            None => self.state_dir()?.join("store").into(),
        };
        store.into_string().map_err(|store| {
            Refusal::invalid(
                format!("the store's path {} is not UTF-8", store.display()),
                "Pass another directory with --store.",
            )
        })
    }

    /// The token file, as an absolute path. It may not exist.
    pub fn token_file(&self) -> Result<PathBuf, Refusal> {
        let given = self.token_file.clone().or_else(|| Some(variable("AGENTD_TOKEN_FILE")?.into()));
        match given.as_ref().or(self.configured.token_file.as_ref()) {
            Some(file) => absolute(file),
            None => Ok(self.state_dir()?.join("token")),
        }
    }

    /// The local daemon's socket, as an absolute path.
    pub fn socket(&self) -> Result<PathBuf, Refusal> {
        Ok(self.state_dir()?.join("agentd.sock"))
    }

    pub(crate) fn given_address(&self) -> Result<Option<Address>, Refusal> {
        let from_variable = || Some(variable("AGENTD_ADDR")?.to_string_lossy().into_owned());
        Ok(self.addr.clone().or_else(from_variable).map(|text| text.parse()).transpose()?)
    }

    pub(crate) fn with_tls(&self, mut client: ClientBuilder) -> Result<ClientBuilder, Refusal> {
        let file =
            |flag: &Option<PathBuf>, name| flag.clone().or_else(|| Some(variable(name)?.into()));
        if let Some(ca) = file(&self.tls_ca, "AGENTD_TLS_CA") {
            client = client.tls_ca(ca);
        }
        let cert = file(&self.tls_client_cert, "AGENTD_TLS_CLIENT_CERT");
        match (cert, file(&self.tls_client_key, "AGENTD_TLS_CLIENT_KEY")) {
            (Some(cert), Some(key)) => Ok(client.tls_client_cert(cert, key)),
            (None, None) => Ok(client),
            _ => Err(Refusal::invalid(
                "a client certificate and its key go together",
                "Pass both --tls-client-cert and --tls-client-key.",
            )),
        }
    }

    pub(crate) fn given_store(&self) -> Option<OsString> {
        self.store
            .clone()
            .map(OsString::from)
            .or_else(|| variable("AGENTD_STORE"))
            .or_else(|| self.configured.store.clone())
    }

    pub(crate) fn has_token_file(&self) -> bool {
        self.token_file.is_some()
    }

    /// The value of `AGENTD_TOKEN`, unless `--token-file` overrides it.
    pub(crate) fn given_token(&self) -> Option<OsString> {
        variable("AGENTD_TOKEN").filter(|_| !self.has_token_file())
    }
}

/// An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Resolves a path against the current directory, which the daemon does not share.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    let resolved = path::absolute(path).map_err(|cause| {
        Refusal::invalid(
            format!("cannot resolve {} against the current directory: {cause}", path.display()),
            "Give an absolute path, or change to a directory that exists.",
        )
    })?;
    Ok(resolved.components().collect())
}
