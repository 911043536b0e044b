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

use std::process::ExitCode;

use crate::{CliError, Globals};

#[derive(Debug, clap::Args)]
pub struct Fs {
    #[command(subcommand)]
    action: FsCommand,
}

#[derive(Debug, clap::Subcommand)]
enum FsCommand {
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
            FsCommand::Ls(command) => command.run(globals).await,
            FsCommand::Stat(command) => command.run(globals).await,
            FsCommand::Cat(command) => command.run(globals).await,
            FsCommand::Put(command) => command.run(globals).await,
            FsCommand::Get(command) => command.run(globals).await,
            FsCommand::Edit(command) => command.run(globals).await,
            FsCommand::Mkdir(command) => command.run(globals).await,
            FsCommand::Mv(command) => command.run(globals).await,
            FsCommand::Rm(command) => command.run(globals).await,
            FsCommand::Glob(command) => command.run(globals).await,
            FsCommand::Grep(command) => command.run(globals).await,
            FsCommand::Watch(command) => command.run(globals).await,
            FsCommand::Git(command) => command.run(globals).await.map(|()| ExitCode::SUCCESS),
        }
    }
}
