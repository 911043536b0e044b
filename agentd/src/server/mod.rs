//! Starts the daemon, serves its listeners, and takes it down.

mod audit;
mod auth;
mod connection;
mod cutoff;
mod gate;
mod listen;
mod lobby;
mod logging;
mod methods;
mod quota;
mod reflection;
mod reload;
mod scrape;
mod secrets;
mod shutdown;
mod tap;
mod tls;

use std::{env, sync::Arc, time::Duration};

use agentd_adapters::Profiles;
use agentd_checkpoint::{EncryptionKey, Store};
use agentd_types::{ApiError, ErrorCode, Result};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::service::Routes;
use tonic_health::server::{HealthReporter, health_reporter};

use self::{
    auth::Tokens, gate::Gate, listen::Listener, scrape::Endpoint, shutdown::Triggers, tls::Tls,
};
use crate::{
    api::{Api, Presence},
    config::Config,
    process,
    session::{Containment, Host, Registry, Settings},
    state_dir::StateDir,
};

/// How long the last replies get to reach their clients.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest health request. It needs no token.
const MAX_HEALTH_REQUEST_BYTES: usize = 1 << 10;

/// Runs the daemon until it is told to exit or has nothing left to do.
pub fn run(config: Config) -> Result<()> {
    if config.args.on_demand {
        process::init::close_inherited();
    }
    process::init::fork_if_pid_one()?;
    process::become_subreaper()?;
    process::init::tune_allocator();
    logging::start(&config);

    let state = StateDir::lock(&config.state_dir)?;
    let tokens = Tokens::open(&config)?;
    let tls = Tls::open(&config.args)?;
    let profiles = crate::profiles::load(config.args.profiles_dir.as_deref())?;
    let key = config.key_file.as_ref().map(EncryptionKey::from_file).transpose()?;
    let runtime = tokio::runtime::Runtime::new().map_err(internal("start the async runtime"))?;
    let served = runtime.block_on(serve(config, state, tokens, tls, profiles, key));
    runtime.shutdown_background();
    served
}

async fn serve(
    config: Config,
    state: StateDir,
    tokens: Tokens,
    tls: Option<Tls>,
    profiles: Profiles,
    key: Option<EncryptionKey>,
) -> Result<()> {
    let triggers = Triggers::install().map_err(internal("handle signals"))?;
    tokens.check_distinct().await?;
    let containment = Containment::new(&config)?;
    let store = key.into_iter().fold(containment.open_store(&config.store).await?, Store::with_key);
    agentd_checkpoint::check_encryption_key(&store).await?;
    let endpoint = match &config.args.metrics_listen {
        Some(address) => Some(Endpoint::bind(address).await?),
        None => None,
    };
    let metrics_address = endpoint.as_ref().map(|endpoint| endpoint.address.clone());
    let probe = match &config.args.health_listen {
        Some(address) => Some(Listener::bind_health(address).await?),
        None => None,
    };
    let health_address = probe.as_ref().map(|probe| probe.address().to_string());
    let listeners = Listener::bind_all(&config, tls.map(Arc::new)).await?;
    let addresses: Vec<_> =
        listeners.iter().map(|listener| listener.address().to_string()).collect();

    let own_files = [
        Some(state.path()),
        store.directory(),
        Some(&config.token_file),
        config.args.read_token_file.as_deref(),
        config.args.tls_key.as_deref(),
        config.key_file.as_deref(),
        config.catalog.env_dir.as_deref(),
    ];
    let settings = Settings {
        address: listeners.last().map(|it| it.public_address().to_string()).unwrap_or_default(),
        metrics_address: metrics_address.clone(),
        idle_timeout: config.args.idle_timeout,
        approval_timeout: config.args.approval_timeout,
        lease: config.args.lease,
        keep_checkpoints: config.args.keep_checkpoints.into(),
        max_sessions: config.args.limits.max_sessions as usize,
        is_encrypted: config.key_file.is_some(),
        containment,
        real_home: env::home_dir(),
        hidden: own_files.into_iter().flatten().flat_map(secrets::hiding_places).collect(),
    };
    let registry =
        Registry::new(Host::new(settings, state, store, profiles, config.catalog.clone()));
    registry.recover().await?;

    let presence = Presence::default();
    let api = Api::new(registry.clone(), presence.clone(), addresses.clone(), config.store.clone());
    let (limits, (health, routes)) = (config.args.limits, routes(api));
    let gate = Gate::new(routes, tokens, presence.clone(), limits.max_streams as usize);
    let (servers, stop) = (TaskTracker::new(), CancellationToken::new());
    for listener in listeners {
        servers.spawn(listener.serve(gate.clone(), limits, stop.clone()));
    }
    if let Some(probe) = probe {
        servers.spawn(probe.serve(gate.health_only(), limits, stop.clone()));
    }
    if let Some(endpoint) = endpoint {
        tokio::spawn(endpoint.serve(registry.clone()));
    }
    tracing::info!(listen = %addresses.join(" "), metrics = metrics_address, health = health_address, store = %config.store, "serving");

    let saved = triggers.wind_down(&config.args, &registry, &presence, &health).await;
    stop.cancel();
    servers.close();
    tokio::time::timeout(DRAIN_TIMEOUT, servers.wait()).await.ok();
    saved
}

fn routes(api: Api) -> (HealthReporter, Routes) {
    let (reporter, health) = health_reporter();
    let routes = Routes::new(health.max_decoding_message_size(MAX_HEALTH_REQUEST_BYTES))
        .add_service(reflection::v1())
        .add_service(reflection::v1alpha())
        .add_service(api.sessions())
        .add_service(api.checkpoints())
        .add_service(api.exec())
        .add_service(api.files())
        .add_service(api.agents())
        .add_service(api.git())
        .add_service(api.daemon());
    (reporter, routes)
}

fn internal<E: std::fmt::Display>(action: &'static str) -> impl FnOnce(E) -> ApiError {
    move |error| {
        ApiError::new(
            ErrorCode::Internal,
            format!("cannot {action}: {error}"),
            "Check the process's limits.",
        )
    }
}
