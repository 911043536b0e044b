//! The daemon's settings.

use std::{env, path::PathBuf, time::Duration};

use agentd_cli::{Address, Globals, Refusal};
use serde::Deserialize;

use crate::{
    catalog::{Catalog, read_toml},
    failure::Failure,
};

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
    /// [env: AGENTD_READ_TOKEN_FILE, or AGENTD_READ_TOKEN for the token itself]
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
    /// [env: AGENTD_KEY_FILE]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A directory of NAME.toml profiles
    #[arg(long, value_name = "DIR")]
    pub profiles_dir: Option<PathBuf>,
    /// A directory of NAME.env Environments [default: ~/.config/agentd/env]
    #[arg(long, env = "AGENTD_ENV_DIR", value_name = "DIR")]
    pub env_dir: Option<PathBuf>,
    /// A directory of named and managed agents
    #[arg(long, env = "AGENTD_AGENTS_DIR", value_name = "DIR")]
    pub agents_dir: Option<PathBuf>,
    /// A TOML file of further settings [default: ~/.config/agentd/config.toml]
    #[arg(long, env = "AGENTD_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The least severe level to log: error, warn, info, debug or trace
    #[arg(long, default_value = "info", env = "AGENTD_LOG", value_name = "LEVEL")]
    pub log_level: tracing::Level,
    /// How each line of the log is written
    #[arg(long, default_value = "text", env = "AGENTD_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// Exit soon after the last session and call. The CLI starts its own daemon this way
    #[arg(long, hide = true)]
    pub on_demand: bool,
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

/// The file of `--config`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    models: Vec<String>,
    default_model: Option<String>,
    default_profile: Option<String>,
    git_host: Option<String>,
    read_token_file: Option<PathBuf>,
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
    pub fn new(mut args: ServeArgs, globals: &Globals) -> Result<Self, Refusal> {
        let file = File::read(&args)?;
        args.read_token_file = (args.read_token_file.take())
            .or_else(|| path_variable("AGENTD_READ_TOKEN_FILE"))
            .or_else(|| file.read_token_file.clone());
        Ok(Self {
            key_file: args.key_file.clone().or_else(|| path_variable("AGENTD_KEY_FILE")),
            catalog: catalog(&args, file)?,
            args,
            state_dir: globals.state_dir()?,
            socket: globals.socket()?,
            store: globals.store()?,
            token_file: globals.token_file()?,
            token: token_variable("AGENTD_TOKEN"),
            read_token: token_variable("AGENTD_READ_TOKEN"),
        })
    }
}

impl File {
    fn read(args: &ServeArgs) -> Result<Self, Failure> {
        let path = args.config.clone().or_else(|| usual("config.toml").filter(|it| it.exists()));
        let Some(path) = path else { return Ok(Self::default()) };
        let file: Self = read_toml(&path)?;
        Ok(Self {
            read_token_file: file.read_token_file.map(|it| path.with_file_name("").join(it)),
            ..file
        })
    }
}

fn usual(name: &str) -> Option<PathBuf> {
    Some(Globals::config_dir()?.join(name))
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn token_variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn catalog(args: &ServeArgs, file: File) -> Result<Catalog, Failure> {
    if let Some(model) = file
        .default_model
        .as_ref()
        .filter(|it| !file.models.is_empty() && !file.models.contains(it))
    {
        let message = format!("the default_model {model:?} is not one of the models");
        return Err(Failure::invalid(message, "Add it to `models` in the config file."));
    }
    Ok(Catalog {
        agents_dir: args.agents_dir.clone(),
        env_dir: args.env_dir.clone().or_else(|| usual("env")),
        default_model: file.default_model.or_else(|| file.models.first().cloned()),
        models: file.models,
        default_profile: file.default_profile.unwrap_or_else(|| "pi".into()),
        git_host: file.git_host.unwrap_or_else(|| "github.com".into()),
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
