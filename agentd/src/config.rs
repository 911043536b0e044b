//! The daemon's settings.

mod file;
mod layers;

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use agentd_client::Address;
use agentd_types::{ApiError, Locations, PathSettings};
use clap::ArgMatches;

use self::file::File;
use crate::catalog::Catalog;

/// The longest time that a setting may name: ten years.
pub const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// The shortest lease, keep-alive or time to authenticate.
const MIN_PERIOD: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct ServeArgs {
    /// Also listen on unix:PATH or HOST:PORT. The socket in the state directory is always served
    #[arg(long, value_name = "ADDR")]
    pub listen: Vec<Address>,
    /// Serve TLS on every TCP address of --listen, with this PEM certificate and its issuers
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Require a client certificate from a CA in this PEM file, as well as the token
    #[arg(long, value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,
    /// Allow --listen beyond loopback without TLS, because a mesh provides it
    #[arg(long)]
    pub mesh_tls: bool,
    /// Serve gRPC health and nothing else on HOST:PORT, without TLS or a token
    #[arg(long, value_name = "ADDR")]
    pub health_listen: Option<Address>,
    /// Serve Prometheus metrics at http://HOST:PORT/metrics, to anyone who can reach it
    #[arg(long, value_name = "ADDR")]
    pub metrics_listen: Option<Address>,
    /// The file with a second token, which can only read. It is made if it is missing
    /// [env: AGENTD_READ_TOKEN, the token itself]
    #[arg(long, value_name = "FILE")]
    pub read_token_file: Option<PathBuf>,
    /// Hibernate an rpc session that has been idle this long
    #[arg(long, default_value = "15m", value_parser = duration, value_name = "TIME")]
    pub idle_timeout: Duration,
    /// Deny an approval that has been open this long, and hibernate its session
    #[arg(long, default_value = "4h", value_parser = duration, value_name = "TIME")]
    pub approval_timeout: Duration,
    /// Exit once every session is asleep or has ended, after one idle timeout if there is none yet
    #[arg(long)]
    pub exit_when_idle: bool,
    /// How long after this daemon's death another must wait to claim its sessions
    #[arg(long, default_value = "30s", value_parser = period, value_name = "TIME")]
    pub lease: Duration,
    /// How long SIGTERM may take to save the sessions
    #[arg(long, default_value = "25s", value_parser = duration, value_name = "TIME")]
    pub grace_period: Duration,
    /// How many unlabelled checkpoints each session keeps
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub keep_checkpoints: u16,
    /// Encrypt the store with the key in this file: 32 random bytes, raw or as text
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A directory of NAME.toml profiles
    #[arg(long, value_name = "DIR")]
    pub profiles_dir: Option<PathBuf>,
    /// A directory of NAME.env Environments [default: ~/.config/agentd/env]
    #[arg(long, value_name = "DIR")]
    pub env_dir: Option<PathBuf>,
    /// A directory of named and managed agents
    #[arg(long, value_name = "DIR")]
    pub agents_dir: Option<PathBuf>,
    /// A model that `run --model` may name. With none listed, it may name any
    #[arg(long, value_name = "MODEL")]
    models: Vec<String>,
    /// The model of a run that names none [default: the first of --models]
    #[arg(long, value_name = "MODEL")]
    default_model: Option<String>,
    /// The profile of a run that names none
    #[arg(long, default_value = "pi", value_name = "NAME")]
    default_profile: String,
    /// The host or URL for `run --repository OWNER/NAME`
    #[arg(long, default_value = "github.com", value_name = "HOST")]
    git_host: String,
    /// A TOML file of settings. Each, like --idle-timeout, is taken from its flag, else the variable
    /// AGENTD_IDLE_TIMEOUT, else the key idle_timeout [env: AGENTD_CONFIG]
    /// [default: ~/.config/agentd/config.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    pub log_level: tracing::Level,
    /// How each line of the log is written
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// Exit soon after the last session and call. The CLI starts its own daemon this way
    #[arg(long, hide = true)]
    pub on_demand: bool,
    /// The file in which the CLI describes the container that it has started this daemon in
    #[arg(long, hide = true, value_name = "FILE")]
    pub enclosure: Option<PathBuf>,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// How many sessions may be awake
    #[arg(long, default_value_t = 1024, value_name = "N", value_parser = count())]
    pub max_sessions: u32,
    /// How many calls may be open in all
    #[arg(long, default_value_t = 8192, value_name = "N", value_parser = count())]
    pub max_streams: u32,
    /// How many calls may be open on one connection
    #[arg(long, default_value_t = 1024, value_name = "N", value_parser = count())]
    pub max_streams_per_connection: u32,
    /// How many connections that have shown no token each listener keeps
    #[arg(long, default_value_t = 256, value_name = "N", value_parser = count())]
    pub max_unauthenticated: u32,
    /// How long a connection has to finish its handshake and show a token
    #[arg(long, default_value = "10s", value_parser = period, value_name = "TIME")]
    pub auth_timeout: Duration,
    /// Ping a client that has been silent this long
    #[arg(long, default_value = "30s", value_parser = period, value_name = "TIME")]
    pub keep_alive: Duration,
    /// Drop a client that has not answered a ping for this long
    #[arg(long, default_value = "20s", value_parser = period, value_name = "TIME")]
    pub keep_alive_timeout: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub struct Config {
    pub catalog: Catalog,
    pub args: ServeArgs,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub store: String,
    pub key_file: Option<PathBuf>,
    pub token_file: PathBuf,
    /// Accepted beside the one in the file.
    pub token: Option<String>,
    pub read_token: Option<String>,
}

impl Config {
    /// `given` is what the command line says to `serve`, and `file` its `--config`.
    pub fn new(
        file: Option<&Path>,
        given: &ArgMatches,
        flags: PathSettings,
    ) -> Result<Self, ApiError> {
        // To ignore one would leave open a daemon whose operator meant to require certificates.
        if ["tls_ca", "tls_client_cert", "tls_client_key"].iter().any(|id| given.contains_id(id)) {
            let message = "--tls-ca, --tls-client-cert and --tls-client-key are for clients";
            let fix = "Give `serve` --tls-cert, --tls-key and --tls-client-ca.";
            return Err(ApiError::invalid(message, fix));
        }
        let file = File::find(file)?;
        let args = layers::resolve(given, &file)?;
        let locations = Locations { flags, config_file: layers::shared(&file)? };
        Ok(Self {
            key_file: args.key_file.clone(),
            catalog: catalog(&args)?,
            args,
            state_dir: locations.state_dir()?,
            socket: locations.socket()?,
            store: locations.store()?,
            token_file: locations.token_file()?,
            token: token_variable("AGENTD_TOKEN"),
            read_token: token_variable("AGENTD_READ_TOKEN"),
        })
    }
}

/// Lets a command find the daemon that the config file describes. The daemon reports a broken file,
/// which must not keep a command from reaching one that is running.
pub fn configured_paths() -> PathSettings {
    File::find(None).and_then(|file| layers::shared(&file)).unwrap_or_default()
}

fn token_variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn catalog(args: &ServeArgs) -> Result<Catalog, ApiError> {
    let is_unlisted = |model: &&String| !args.models.is_empty() && !args.models.contains(model);
    if let Some(model) = args.default_model.as_ref().filter(is_unlisted) {
        let message = format!("the default_model {model:?} is not one of the models");
        return Err(ApiError::invalid(message, "Add it to `models`."));
    }
    Ok(Catalog {
        agents_dir: args.agents_dir.clone(),
        env_dir: args.env_dir.clone().or_else(|| Some(Locations::config_dir()?.join("env"))),
        default_model: args.default_model.as_ref().or(args.models.first()).cloned(),
        models: args.models.clone(),
        default_profile: args.default_profile.clone(),
        git_host: args.git_host.clone(),
    })
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration <= MAX_DURATION { Ok(duration) } else { Err("the limit is ten years".into()) }
}

fn period(text: &str) -> Result<Duration, String> {
    let period = duration(text)?;
    if period >= MIN_PERIOD { Ok(period) } else { Err(format!("the least is {MIN_PERIOD:?}")) }
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=1_000_000)
}
