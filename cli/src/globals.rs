//! The flags that every command takes, with their variables and defaults.

use std::{ffi::OsString, path::PathBuf};

use agentd_client::ClientBuilder;
use agentd_types::{Locations, PathSettings, env_variable};
use clap::builder::NonEmptyStringValueParser;

use crate::{Address, CliError};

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
    configured: PathSettings,
}

impl Globals {
    /// Falls back on `configured` where there is neither a flag nor a variable.
    #[must_use]
    pub fn over(self, configured: PathSettings) -> Self {
        Self { configured, ..self }
    }

    /// Where the local daemon's files are.
    pub fn locations(&self) -> Locations {
        let flags = PathSettings {
            state_dir: self.state_dir.clone(),
            store: self.store.clone().map(OsString::from),
            token_file: self.token_file.clone(),
        };
        Locations { flags, config_file: self.configured.clone() }
    }

    pub(crate) fn given_address(&self) -> Result<Option<Address>, CliError> {
        let from_variable = || Some(env_variable("AGENTD_ADDR")?.to_string_lossy().into_owned());
        Ok(self.addr.clone().or_else(from_variable).map(|text| text.parse()).transpose()?)
    }

    pub(crate) fn with_tls(&self, mut client: ClientBuilder) -> Result<ClientBuilder, CliError> {
        let file = |flag: &Option<PathBuf>, name| {
            flag.clone().or_else(|| Some(env_variable(name)?.into()))
        };
        if let Some(ca) = file(&self.tls_ca, "AGENTD_TLS_CA") {
            client = client.tls_ca(ca);
        }
        let cert = file(&self.tls_client_cert, "AGENTD_TLS_CLIENT_CERT");
        match (cert, file(&self.tls_client_key, "AGENTD_TLS_CLIENT_KEY")) {
            (Some(cert), Some(key)) => Ok(client.tls_client_cert(cert, key)),
            (None, None) => Ok(client),
            _ => Err(CliError::invalid(
                "a client certificate and its key go together",
                "Pass both --tls-client-cert and --tls-client-key.",
            )),
        }
    }

    pub(crate) fn has_token_file(&self) -> bool {
        self.token_file.is_some()
    }

    /// The value of `AGENTD_TOKEN`, unless `--token-file` overrides it.
    pub(crate) fn given_token(&self) -> Option<OsString> {
        env_variable("AGENTD_TOKEN").filter(|_| !self.has_token_file())
    }
}
