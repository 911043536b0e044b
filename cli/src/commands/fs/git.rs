//! `fs status`, `fs diff` and `fs clone`.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
};

use agentd_client::v1;
use agentd_gateway::{Daemon, Locality};
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use crate::{
    CliError, Globals,
    commands::{paths::workspace_path, values},
    output::{git, text},
    stdio::{self, StdoutState},
};

const TOKEN_VARIABLE: &str = "AGENTD_GIT_TOKEN";

#[derive(Debug, clap::Subcommand)]
pub enum Git {
    /// Show what has changed in a git repository
    Status(Status),
    /// Print a repository's changes as a patch
    Diff(Diff),
    /// Clone a git repository into the workspace
    Clone(CloneRepository),
}

impl Git {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        match self {
            Self::Status(command) => command.run(globals).await,
            Self::Diff(command) => command.run(globals).await,
            Self::Clone(command) => command.run(globals).await,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Status {
    /// The session's reference
    #[arg(value_name = "REF")]
    reference: String,
    /// A directory in the repository, relative to the workspace
    dir: Option<PathBuf>,
    /// Fail if the session is asleep
    #[arg(long)]
    no_wake: bool,
}

/// Connects to a daemon that can wake the session, unless `no_wake` forbids a wake.
async fn connect(
    globals: &Globals,
    given: &str,
    no_wake: bool,
) -> Result<(Daemon, v1::Session), CliError> {
    if !no_wake {
        return Ok(Daemon::connect_to_wake(globals, given).await?);
    }
    let (daemon, reference) = Daemon::connect_to_session(globals, given).await?;
    let session = daemon.client.get_session(&reference).await?;
    Ok((daemon, session))
}

impl Status {
    async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let (daemon, session) = connect(globals, &self.reference, self.no_wake).await?;
        let r#ref = session.r#ref.clone();
        let (variables, ambient_variables) = daemon.wake_variables(&session);
        let directory = workspace_path(&self.dir.unwrap_or_default());
        let no_wake = self.no_wake;
        let request =
            v1::GitStatusRequest { r#ref, directory, no_wake, variables, ambient_variables };
        let status = daemon.client.git_status(request).await?;
        if globals.json {
            stdio::print_json(git::json(&status)).await
        } else {
            stdio::print(git::text(&status)).await
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Diff {
    #[command(flatten)]
    repository: Status,
    /// Compare the index, in place of the files, with HEAD or --revision
    #[arg(long, alias = "cached")]
    staged: bool,
    /// Compare with this commit, or show a range such as main..HEAD [default: the index]
    #[arg(long, value_name = "REV", value_parser = NonEmptyStringValueParser::new())]
    revision: Option<String>,
    /// Only these paths, relative to DIR
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Diff {
    /// Prints the patch as it arrives, even as JSON. On a terminal it is escaped.
    async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let Status { reference, dir, no_wake } = self.repository;
        let (daemon, session) = connect(globals, &reference, no_wake).await?;
        let r#ref = session.r#ref.clone();
        let (variables, ambient_variables) = daemon.wake_variables(&session);
        let request = v1::GitDiffRequest {
            r#ref,
            directory: workspace_path(&dir.unwrap_or_default()),
            staged: self.staged,
            revision: self.revision.unwrap_or_default(),
            paths: self.paths.iter().map(|path| workspace_path(path)).collect(),
            no_wake,
            variables,
            ambient_variables,
        };
        let mut replies = daemon.client.git_diff(request).await?;
        let mut json_prefix = r#"{"patch":""#;
        let mut buffer = text::Utf8Buffer::default();
        let mut decode = |data: &[u8]| String::from_utf8_lossy(&buffer.push(data)).into_owned();
        let is_terminal = io::stdout().is_terminal();
        while let Some(v1::GitDiffResponse { data }) = replies.next().await? {
            let chunk = if globals.json {
                let quoted = text::json_string(&json!(decode(&data)));
                [std::mem::take(&mut json_prefix), &quoted[1..quoted.len() - 1]].concat().into()
            } else if is_terminal {
                text::escape_lines(&decode(&data)).into()
            } else {
                data
            };
            if stdio::write_stdout(chunk).await? == StdoutState::Closed {
                return Ok(());
            }
        }
        if globals.json { stdio::print(format!("{json_prefix}\"}}")).await } else { Ok(()) }
    }
}

#[derive(Debug, clap::Args)]
pub struct CloneRepository {
    /// The session's reference
    #[arg(value_name = "REF")]
    reference: String,
    /// A URL, a path that the session can read, or OWNER/NAME on the daemon's git host
    repository: String,
    /// A missing or empty directory, relative to the workspace [default: the repository's name]
    dir: Option<PathBuf>,
    /// Check out this branch or tag
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    branch: Option<String>,
    /// Fetch only this many commits
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Give up after this long [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<prost_types::Duration>,
    /// The variable that holds a token, which the session's processes can read during the clone
    /// [default: AGENTD_GIT_TOKEN, for a daemon on this host]
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
}

impl CloneRepository {
    async fn run(self, globals: &Globals) -> Result<(), CliError> {
        // The message leaves out the variable's name, in case the user gave the token itself by
        // mistake.
        let unset = |_| CliError::invalid("the variable of --token-env is not set", "Export it.");
        let named_token = self.token_env.map(env::var).transpose().map_err(unset)?;
        let (daemon, session) = Daemon::connect_to_wake(globals, &self.reference).await?;
        let r#ref = session.r#ref.clone();
        let (variables, ambient_variables) = daemon.wake_variables(&session);
        let is_local = !matches!(daemon.locality, Locality::Remote);
        let mut token = named_token;
        if token.is_none() && is_local {
            token = env::var(TOKEN_VARIABLE).ok();
        }
        let request = v1::GitCloneRequest {
            r#ref,
            repository: self.repository,
            directory: workspace_path(&self.dir.unwrap_or_default()),
            branch: self.branch.unwrap_or_default(),
            depth: self.depth.unwrap_or_default(),
            token: token.unwrap_or_default(),
            timeout: self.timeout,
            variables,
            ambient_variables,
        };
        let cloned = daemon.client.git_clone(request).await?;
        let directory = String::from_utf8_lossy(&cloned.directory);
        if globals.json {
            stdio::print_json(json!({ "directory": directory })).await
        } else {
            stdio::print(text::escape_line(&directory)).await
        }
    }
}
