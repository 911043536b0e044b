//! Finds the daemon that a command talks to.

mod containers;
mod events;
mod launch;
mod reference;
mod session;
mod token;

use agentd_client::{Address, Client, v1::Session};
use agentd_types::env_variable as variable;
use containers::Containers;
use launch::Launcher;
use tokio::fs;

use crate::{
    CliError, Globals,
    variables::{self, Variables},
};

pub use events::Events;

/// How near a daemon is, which decides what it is told of this process's environment.
#[derive(Clone, Copy, Debug)]
pub enum Locality {
    /// The daemon of the state directory.
    Own,
    /// Another one on a Unix socket or loopback.
    SameHost,
    Remote,
}

/// A daemon that has answered.
#[derive(Clone)]
pub struct Daemon {
    pub client: Client,
    pub locality: Locality,
    /// Set if this is the daemon of the state directory, or the daemon of one of its containers.
    containers: Option<Containers>,
}

impl Daemon {
    /// Connects to the given address, or else to the local daemon, which is started if need be.
    pub async fn connect(globals: &Globals) -> Result<Self, CliError> {
        match globals.given_address()? {
            Some(address) => Self::at(address, globals).await,
            None => Self::own(globals).await,
        }
    }

    /// The `variables` and `ambient_variables` of a request that may wake `session`.
    pub fn wake_variables(&self, session: &Session) -> (Variables, Variables) {
        let named = match self.locality {
            Locality::Own | Locality::SameHost => {
                variables::present(session.variables.iter().map(String::as_str))
            }
            // The daemon chooses these names, so it could ask for any secret of this process.
            Locality::Remote => Variables::new(),
        };
        (named, variables::ambient(self.locality, &session.ambient_variables))
    }

    fn new(client: Client, locality: Locality, globals: &Globals) -> Result<Self, CliError> {
        let containers = match locality {
            Locality::Own => Some(Containers {
                local: client.clone(),
                state_dir: globals.locations().state_dir()?,
            }),
            Locality::SameHost | Locality::Remote => None,
        };
        Ok(Self { client, locality, containers })
    }

    async fn at(address: Address, globals: &Globals) -> Result<Self, CliError> {
        let token = token::read(globals).await;
        if token.is_err() {
            // Do not send the user looking for a token when the address is wrong.
            address.probe().await?;
        }
        let locality = match &address {
            Address::Unix(path) if globals.locations().socket().is_ok_and(|own| own == *path) => {
                Locality::Own
            }
            address if address.is_local() => Locality::SameHost,
            _ => Locality::Remote,
        };
        let client = globals.with_tls(Client::builder(address, token?))?.connect().await?;
        Self::new(client, locality, globals)
    }

    async fn own(globals: &Globals) -> Result<Self, CliError> {
        let launcher = Launcher::new(globals)?;
        // This comes before the token, which a daemon makes on its first start.
        launcher.clone().ensure_running().await?;
        let client = Client::builder(
            Address::Unix(globals.locations().socket()?),
            token::read(globals).await?,
        )
        .on_unreachable(move || launcher.clone().ensure_running())
        .connect()
        .await?;
        if globals.locations().given_store().is_some() {
            check_store(&globals.locations().store()?, &client.daemon().store).await?;
        }
        if variable("AGENTD_KEY_FILE").is_some() && !client.daemon().encrypted {
            return Err(CliError::new(
                "KEY_MISMATCH",
                "AGENTD_KEY_FILE is set, but the local daemon is running without a key",
                "Unset it, or pass another --state-dir to get a daemon with an encrypted store.",
            ));
        }
        Self::new(client, Locality::Own, globals)
    }
}

async fn check_store(wanted: &str, running: &str) -> Result<(), CliError> {
    if wanted.trim_end_matches('/') == running.trim_end_matches('/') {
        return Ok(());
    }
    match (fs::canonicalize(wanted).await, fs::canonicalize(running).await) {
        (Ok(wanted), Ok(running)) if wanted == running => Ok(()),
        _ => Err(CliError::invalid(
            format!("the local daemon is running with the store {running}, not {wanted}"),
            "Use its store, or pass another --state-dir to get a daemon for this one.",
        )),
    }
}
