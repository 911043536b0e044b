//! Starts the daemon and shuts it down. The `agentd-transport` crate does the serving in between.

mod hidden_paths;
mod listeners;
mod logging;
mod shutdown;

use std::{env, io, time::Duration};

use agentd_adapters::Profiles;
use agentd_checkpoint::{EncryptionKey, Store};
use agentd_transport::{
    ActiveClients, Middleware, MiddlewareConfig, Tls, Tokens, health_and_reflection,
};
use agentd_types::{ApiError, ErrorCode, Result};
use tokio::{runtime::Builder, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic_health::ServingStatus;

use self::{hidden_paths::paths_to_hide, listeners::Listeners, shutdown::ExitSignals};
use crate::{
    api::{self, Api, metrics_text},
    config::Config,
    metrics, process, profiles,
    session::{
        ContainerSettings, DaemonContext, Registry, SessionSettings,
        operations::{keep_templates_ready, recover_sessions},
    },
    state_dir::StateDir,
};

/// How long the last responses get to reach their clients before the daemon exits.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// An unoptimised build needs over the usual 2 MiB for a wake after a crash. Untouched pages cost nothing.
const STACK_BYTES: usize = 8 << 20;

/// What the daemon loads from local files before it starts the async runtime.
struct StartupFiles {
    state: StateDir,
    tokens: Tokens,
    tls: Option<Tls>,
    profiles: Profiles,
    encryption_key: Option<EncryptionKey>,
}

/// Runs the daemon until a signal tells it to exit, or its settings let it exit when idle.
pub fn serve(config: Config) -> Result<()> {
    if config.args.on_demand {
        process::init::close_inherited();
    }
    process::init::fork_if_pid_one()?;
    process::become_subreaper()?;
    process::init::tune_allocator();
    logging::init(&config);
    process::descriptors::raise_limit();

    let files = StartupFiles {
        state: StateDir::lock(&config.state_dir)?,
        tokens: Tokens::open(config.tokens())?,
        tls: config.tls()?.map(Tls::open).transpose()?,
        profiles: profiles::load(config.args.profiles_dir.as_deref())?,
        encryption_key: config.key_file.as_ref().map(EncryptionKey::from_file).transpose()?,
    };
    let runtime = Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(|error| cannot_start("start the async runtime", error))?;
    let result = runtime.block_on(run(config, files));
    runtime.shutdown_background();
    result
}

async fn run(config: Config, files: StartupFiles) -> Result<()> {
    let StartupFiles { state, tokens, tls, profiles, encryption_key } = files;
    let args = &config.args;
    let mut signals =
        ExitSignals::install().map_err(|error| cannot_start("handle signals", error))?;
    tokens.check_distinct().await?;

    let container = ContainerSettings::load(args.container_config.as_deref())?;
    let mut store = container.open_store(&config.store).await?;
    if let Some(key) = encryption_key {
        store = store.with_key(key);
    }
    agentd_checkpoint::check_encryption_key(&store).await?;
    let listeners = Listeners::bind(&config, tls).await?;

    let settings = session_settings(&config, &listeners, container, &state, &store);
    let registry =
        Registry::new(DaemonContext::new(settings, state, store, profiles, config.catalog.clone()));
    tokio::spawn(registry.context().memory().clone().protect_container());
    recover_sessions(&registry).await?;
    tokio::spawn(keep_templates_ready(registry.context().clone(), args.ready_template.clone()));

    let clients = ActiveClients::default();
    let addresses = listeners.api_addresses();
    let api = Api::new(registry.clone(), clients.clone(), addresses.clone(), config.store.clone());
    let (routes, health) = health_and_reflection();
    let middleware = MiddlewareConfig {
        tokens,
        max_calls: args.limits.max_streams as usize,
        clients: clients.clone(),
        count_call: metrics::rpc,
    };
    let service = Middleware::new(api::add_routes(routes, api), middleware);
    let render_metrics = {
        let registry = registry.clone();
        move || metrics_text(&registry)
    };

    tracing::info!(
        listen = %addresses.join(" "),
        metrics = listeners.metrics_address(),
        health = listeners.health_address(),
        store = %config.store,
        "serving"
    );
    let stop = CancellationToken::new();
    let servers = listeners.spawn(&service, config.connection_limits(), render_metrics, &stop);

    let reason = tokio::select! {
        signal = signals.received() => signal,
        () = shutdown::wait_until_idle(args, &registry, &clients) => "nothing left to do",
    };
    tracing::info!(reason, "exiting");
    health.set_service_status("", ServingStatus::NotServing).await;
    let released = shutdown::release_sessions(&registry, args.grace_period).await;
    stop.cancel();
    timeout(DRAIN_TIMEOUT, servers.wait()).await.ok();
    released
}

fn session_settings(
    config: &Config,
    listeners: &Listeners,
    container: ContainerSettings,
    state: &StateDir,
    store: &Store,
) -> SessionSettings {
    let own_files = [
        Some(state.path()),
        store.directory(),
        Some(&config.token_file),
        config.args.read_token_file.as_deref(),
        config.args.tls_key.as_deref(),
        config.key_file.as_deref(),
        config.catalog.env_dir.as_deref(),
    ];
    SessionSettings {
        address: listeners.public_address(),
        metrics_address: listeners.metrics_address(),
        idle_timeout: config.args.idle_timeout,
        approval_timeout: config.args.approval_timeout,
        // The other half is for the checkpoints.
        drain_time: config.args.grace_period / 2,
        lease: config.args.lease,
        keep_checkpoints: config.args.keep_checkpoints.into(),
        max_sessions: config.args.limits.max_sessions as usize,
        is_encrypted: config.key_file.is_some(),
        key_file: config.key_file.clone(),
        profiles_dir: config.args.profiles_dir.clone(),
        container,
        real_home: env::home_dir(),
        hidden: own_files.into_iter().flatten().flat_map(paths_to_hide).collect(),
    }
}

fn cannot_start(action: &str, error: io::Error) -> ApiError {
    let message = format!("cannot {action}: {error}");
    ApiError::new(ErrorCode::Internal, message, "Check the process's limits.")
}
