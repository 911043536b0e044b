//! Makes a command's first connection: to the address that the user gave, or to the local daemon.

use agentd_client::{Address, Client, Error};
use agentd_types::{Locations, env_variable};
use tokio::fs;

use crate::{
    error::{Result, from_api_error, invalid_argument},
    locality::Locality,
    options::ConnectOptions,
    providers::{DockerProvider, LocalProvider, Providers},
    router::Router,
    token,
};

pub struct Connection {
    pub client: Client,
    pub locality: Locality,
    /// Only the local daemon has a router, because sandboxes are started beside it.
    pub router: Option<Router>,
}

pub async fn connect(options: &ConnectOptions) -> Result<Connection> {
    match options.given_address()? {
        Some(address) => connect_to_address(address, options).await,
        None => connect_to_local_daemon(&options.locations).await,
    }
}

/// Never starts a daemon, even if the address is the local daemon's socket.
async fn connect_to_address(address: Address, options: &ConnectOptions) -> Result<Connection> {
    let locations = &options.locations;
    let token = token::read(locations).await;
    if token.is_err() {
        // Do not send the user looking for a token when the address is wrong.
        address.probe().await?;
    }
    let token = token?;
    let builder = Client::builder(address.clone(), token.clone());
    let client = options.with_tls(builder)?.connect().await?;
    if locations.socket().is_ok_and(|socket| address == Address::Unix(socket)) {
        return with_router(client, LocalProvider::already_running(address, token), locations);
    }
    let locality = if address.is_local() { Locality::SameHost } else { Locality::Remote };
    Ok(Connection { client, locality, router: None })
}

async fn connect_to_local_daemon(locations: &Locations) -> Result<Connection> {
    let provider = LocalProvider::start_on_demand(locations).await?;
    let client = provider.connect().await?;
    if locations.given_store().is_some() {
        let wanted = locations.store().map_err(from_api_error)?;
        check_same_store(&wanted, &client.daemon().store).await?;
    }
    if env_variable("AGENTD_KEY_FILE").is_some() && !client.daemon().encrypted {
        return Err(Error::new(
            "KEY_MISMATCH",
            "AGENTD_KEY_FILE is set, but the local daemon is running without a key",
            "Unset it, or pass another --state-dir to get a daemon with an encrypted store.",
        ));
    }
    with_router(client, provider, locations)
}

fn with_router(client: Client, local: LocalProvider, locations: &Locations) -> Result<Connection> {
    let state_dir = locations.state_dir().map_err(from_api_error)?;
    let docker = DockerProvider::new(state_dir, client.daemon().clone());
    let router = Router::new(client.clone(), Providers::new(local, docker));
    Ok(Connection { client, locality: Locality::LocalDaemon, router: Some(router) })
}

async fn check_same_store(wanted: &str, running: &str) -> Result<()> {
    if wanted.trim_end_matches('/') == running.trim_end_matches('/') {
        return Ok(());
    }
    match (fs::canonicalize(wanted).await, fs::canonicalize(running).await) {
        (Ok(wanted), Ok(running)) if wanted == running => Ok(()),
        _ => Err(invalid_argument(
            format!("the local daemon is running with the store {running}, not {wanted}"),
            "Use its store, or pass another --state-dir to get a daemon for this one.",
        )),
    }
}
