//! `agentd session`: the commands that look at or act on sessions that exist.

mod attach;
mod control;
mod export;
mod forward;
mod history;
mod label;
mod logs;
mod save;
mod selection;
mod send;
mod show;
mod watch;

use std::process::ExitCode;

use crate::{CliError, Globals, route::Daemon};

#[derive(Debug, clap::Args)]
pub struct Session {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the sessions in the store, asleep or awake
    List(selection::Selection),
    /// Show what a session is doing, and why it is not asleep
    Inspect(Target),
    /// Show a session's messages, tool calls and answers
    Logs(logs::Logs),
    /// Print each change of state of the daemon's sessions
    Watch(watch::Watch),
    /// Set or remove a session's labels
    Label(label::Label),
    /// List the TCP ports on which a session listens
    Ports(forward::Ports),
    /// Reach one of a session's ports from this machine
    Forward(forward::Forward),
    /// Replay a session's output and follow it
    Attach(attach::Attach),
    /// Send a message, waking the session if need be
    Send(send::SendMessage),
    /// Allow what the agent is waiting on
    Approve(control::Answer),
    /// Deny what the agent is waiting on
    Deny(control::Answer),
    /// Send a signal to the agent's process group
    Signal(control::SendSignal),
    /// Cancel the current turn and keep the agent
    Interrupt(Target),
    /// End the agent and all that it started
    Stop(Target),
    /// End a session and delete what is stored of it; a directory of yours stays
    Destroy(Target),
    /// Save a session, which goes on
    Checkpoint(save::Checkpoint),
    /// Save a session, then end its processes
    Hibernate(save::Hibernate),
    /// Wake a session without a message, or roll it back to a checkpoint
    Restore(save::Restore),
    /// List a session's checkpoints, oldest first
    Checkpoints(Target),
    /// Make a new session from a copy of the files and the conversation
    Fork(history::Fork),
    /// List the paths that differ between two checkpoints
    Diff(history::Diff),
    /// Write a checkpoint's workspace as a tar archive
    Export(export::Export),
    /// Read all that is stored of a session, and name any damage
    Verify(Target),
}

#[derive(Debug, clap::Args)]
struct Target {
    /// The session's reference, or a start of it that no other has
    #[arg(value_name = "REF")]
    reference: String,
}

impl Target {
    async fn reach(&self, globals: &Globals) -> Result<(Daemon, String), CliError> {
        Ok(Daemon::reach(globals, &self.reference).await?)
    }
}

impl Session {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        match self.action {
            Action::Attach(command) => return command.run(globals).await,
            Action::Send(command) => return command.run(globals).await,
            Action::Export(command) => return command.run(globals).await,
            Action::Logs(command) => return command.run(globals).await,
            Action::Watch(command) => return command.run(globals).await,
            Action::Label(command) => return command.run(globals).await,
            Action::Ports(command) => return command.run(globals).await,
            Action::Forward(command) => return command.run(globals).await,
            Action::List(selection) => show::list(selection, globals).await?,
            Action::Inspect(target) => show::inspect(target, globals).await?,
            Action::Approve(answer) => answer.give(true, globals).await?,
            Action::Deny(answer) => answer.give(false, globals).await?,
            Action::Signal(command) => command.run(globals).await?,
            Action::Interrupt(target) => control::interrupt(target, globals).await?,
            Action::Stop(target) => control::stop(target, globals).await?,
            Action::Destroy(target) => control::destroy(target, globals).await?,
            Action::Checkpoint(command) => command.run(globals).await?,
            Action::Hibernate(command) => command.run(globals).await?,
            Action::Restore(command) => command.run(globals).await?,
            Action::Checkpoints(target) => history::list(target, globals).await?,
            Action::Fork(command) => command.run(globals).await?,
            Action::Diff(command) => command.run(globals).await?,
            Action::Verify(target) => history::verify(target, globals).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
