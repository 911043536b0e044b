//! Starts the local daemon when nothing listens on its socket.

use std::{
    env, io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use agentd_client::{Address, Error};
use agentd_types::env_variable as variable;
use tokio::{
    fs::{self, DirBuilder, OpenOptions},
    process::{Child, Command},
    time::{Instant, sleep, timeout},
};

use crate::{CliError, Globals, startup};

const START_TIMEOUT: Duration = Duration::from_secs(20);
const RESTART_INTERVAL: Duration = Duration::from_millis(100);
/// For how long a daemon that exits is started again. Another one, on its way in or out, may hold
/// the state directory without listening.
const RESTART_PATIENCE: Duration = Duration::from_secs(1);
/// The code with which a daemon says that this is so. It earns the whole of `START_TIMEOUT`.
const LOCKED: &str = "STATE_DIR_LOCKED";

#[derive(Clone)]
pub struct Launcher {
    address: Address,
    state_dir: PathBuf,
    store: String,
    token_file: Option<PathBuf>,
}

impl Launcher {
    pub fn new(globals: &Globals) -> Result<Self, CliError> {
        Ok(Self {
            address: Address::Unix(globals.locations().socket()?),
            state_dir: globals.locations().state_dir()?,
            store: globals.locations().store()?,
            token_file: globals
                .has_token_file()
                .then(|| globals.locations().token_file())
                .transpose()?,
        })
    }

    /// Returns once a daemon listens, whoever started it.
    pub async fn ensure_running(self) -> Result<(), Error> {
        if self.listens().await {
            return Ok(());
        }
        let log_start = fs::metadata(self.log()).await.map_or(0, |log| log.len());
        match timeout(START_TIMEOUT, self.start(log_start)).await {
            Ok(Ok(None)) => Ok(()),
            Ok(Ok(Some(status))) => {
                Err(self.failure(log_start, &format!("it ended with {status}")).await)
            }
            Ok(Err(cause)) => Err(Error::new(
                "DAEMON_UNREACHABLE",
                format!("cannot start a daemon in {}: {cause}", self.state_dir.display()),
                "Pass a directory that you can write with --state-dir.",
            )),
            Err(_) => {
                Err(self.failure(log_start, &format!("it took over {START_TIMEOUT:?}")).await)
            }
        }
    }

    /// Gives the daemon's exit status if it does not come to listen.
    async fn start(&self, log_start: u64) -> io::Result<Option<ExitStatus>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.state_dir).await?;
        let _turn = startup::take_turn(self.open_log().await?).await;
        let began = Instant::now();
        while !self.listens().await {
            let mut daemon = self.spawn().await?;
            let status = tokio::select! {
                () = startup::until_listening(&self.address) => break,
                status = daemon.wait() => status?,
            };
            let line = self.last_log_line(log_start).await.unwrap_or_default();
            if began.elapsed() > RESTART_PATIENCE && !line.contains(LOCKED) {
                return Ok(Some(status));
            }
            sleep(RESTART_INTERVAL).await;
        }
        Ok(None)
    }

    async fn spawn(&self) -> io::Result<Child> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("serve").arg("--state-dir").arg(&self.state_dir).args(["--store", &self.store]);
        if let Some(file) = &self.token_file {
            command.arg("--token-file").arg(file).env_remove("AGENTD_TOKEN");
        }
        // The daemon does not share the current directory.
        if let Some(file) = variable("AGENTD_KEY_FILE") {
            command.arg("--key-file").arg(std::path::absolute(file)?);
        }
        for name in [
            "AGENTD_CONFIG",
            "AGENTD_ENV_DIR",
            "AGENTD_AGENTS_DIR",
            "AGENTD_READ_TOKEN_FILE",
            "AGENTD_TOKEN_FILE",
            "AGENTD_PROFILES_DIR",
        ] {
            match variable(name) {
                Some(path) => command.env(name, std::path::absolute(path)?),
                None => command.env_remove(name),
            };
        }
        command.arg("--on-demand").current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(self.open_log().await?).spawn()
    }

    async fn listens(&self) -> bool {
        self.address.probe().await.is_ok()
    }

    fn log(&self) -> PathBuf {
        self.state_dir.join("daemon.log")
    }

    async fn open_log(&self) -> io::Result<std::fs::File> {
        let log = OpenOptions::new().create(true).append(true).mode(0o600).open(self.log()).await?;
        Ok(log.into_std().await)
    }

    /// What comes before `log_start` was written by earlier daemons, and explains nothing.
    async fn last_log_line(&self, log_start: u64) -> Option<String> {
        let tail = startup::last_words(&self.log(), log_start).await.ok()?;
        tail.trim_end().lines().next_back().map(str::to_owned)
    }

    /// Explains a failed start in the daemon's own last words, or else with `otherwise`.
    async fn failure(&self, log_start: u64, otherwise: &str) -> Error {
        let line = self.last_log_line(log_start).await;
        let line = line.as_deref().unwrap_or(otherwise);
        let (code, cause) = CliError::split_line(line).unwrap_or(("DAEMON_UNREACHABLE", line));
        Error::new(
            code,
            format!("the local daemon did not start: {cause}"),
            format!("See {}.", self.log().display()),
        )
    }
}
