//! `agentd fs`: the commands that read and change a session's files.

mod cat;
mod change;
mod find;
mod get;
mod git;
mod local_read;
mod local_write;
mod put;
mod watch;

use std::{os::unix::ffi::OsStrExt, path::Path, process::ExitCode};

use agentd_client::Client;
use bytes::Bytes;
use serde_json::Value;

use super::confirm;
use crate::{CliError, Globals, route::Daemon, variables::Variables};

#[derive(Debug, clap::Args)]
pub struct Fs {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List a directory
    Ls(find::List),
    /// Describe a path
    Stat(find::Stat),
    /// Print a file, or a range of it
    Cat(cat::Cat),
    /// Copy a file, stdin or a directory into the workspace
    Put(put::Put),
    /// Copy a file or a directory out of the workspace
    Get(get::Get),
    /// Replace the one occurrence of some text in a file
    Edit(change::Edit),
    /// Make a directory
    Mkdir(change::MakeDirectory),
    /// Rename a file or a directory
    Mv(change::Move),
    /// Remove a file or a directory
    Rm(change::Remove),
    /// Find paths by a pattern
    Glob(find::Glob),
    /// Find lines by a regular expression
    Grep(find::Grep),
    /// Print changes as they happen, until the session sleeps or ends
    Watch(watch::Watch),
    #[command(flatten)]
    Git(git::Git),
}

impl Fs {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        match self.action {
            Action::Ls(command) => command.run(globals).await,
            Action::Stat(command) => command.run(globals).await,
            Action::Cat(command) => command.run(globals).await,
            Action::Put(command) => command.run(globals).await,
            Action::Get(command) => command.run(globals).await,
            Action::Edit(command) => command.run(globals).await,
            Action::Mkdir(command) => command.run(globals).await,
            Action::Mv(command) => command.run(globals).await,
            Action::Rm(command) => command.run(globals).await,
            Action::Glob(command) => command.run(globals).await,
            Action::Grep(command) => command.run(globals).await,
            Action::Watch(command) => command.run(globals).await,
            Action::Git(command) => command.run(globals).await.map(|()| ExitCode::SUCCESS),
        }
    }
}

#[derive(Debug, clap::Args)]
struct Target {
    /// The session's reference
    #[arg(value_name = "REF")]
    reference: String,
}

impl Target {
    /// The session's daemon and its whole reference.
    async fn reach(&self, globals: &Globals) -> Result<(Client, String), CliError> {
        let (daemon, reference) = Daemon::reach(globals, &self.reference).await?;
        Ok((daemon.client, reference))
    }

    /// Also the `variables` and `ambient_variables` of a request that may wake it.
    async fn reach_to_change(
        &self,
        globals: &Globals,
    ) -> Result<(Client, String, Variables, Variables), CliError> {
        let (daemon, session) = Daemon::reach_to_wake(globals, &self.reference).await?;
        let (named, ambient) = daemon.wake_variables(&session);
        Ok((daemon.client, session.r#ref, named, ambient))
    }
}

/// A path in the workspace, as the API takes it.
fn remote(path: &Path) -> Bytes {
    Bytes::copy_from_slice(path.as_os_str().as_bytes())
}

async fn done(result: Value, globals: &Globals) -> Result<ExitCode, CliError> {
    confirm(result, globals).await.map(|()| ExitCode::SUCCESS)
}
