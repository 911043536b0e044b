//! `agentd exec`: runs a command in a session's sandbox, and controls those that are running.

mod command_arg;
mod control;
mod foreground;
mod request;
mod start;

use std::process::ExitCode;

use self::command_arg::CommandArg;
use super::values;
use crate::{CliError, Globals};

#[derive(Debug, clap::Args)]
#[command(
    subcommand_negates_reqs = true,
    subcommand_value_name = "ACTION",
    subcommand_help_heading = "Actions",
    override_usage = "agentd exec [OPTIONS] <REF> -- <COMMAND>...\n       \
                      agentd exec [OPTIONS] <REF> --shell <LINE>\n       \
                      agentd exec <ACTION> <REF> ..."
)]
pub struct Exec {
    #[command(subcommand)]
    action: Option<ExecCommand>,
    #[command(flatten)]
    start: request::StartArgs,
}

#[derive(Debug, clap::Subcommand)]
enum ExecCommand {
    /// List a session's commands and services
    List {
        /// The session's reference
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Reconnect to a command's input, output and exit status
    Attach(CommandArg),
    /// Print the stored output of a command or service
    Logs {
        #[command(flatten)]
        command: CommandArg,
        /// Wait for more until it ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Send a signal to a command's process group
    Signal {
        #[command(flatten)]
        command: CommandArg,
        /// A name or a number: INT, SIGINT, int or 2
        #[arg(value_parser = values::signal)]
        signal: i32,
    },
    /// End a command or service, and all that it started
    Stop(CommandArg),
}

impl Exec {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let Some(action) = self.action else { return start::run(self.start, globals).await };
        if self.start != request::StartArgs::default() {
            return Err(CliError::invalid(
                "an action takes none of the arguments that start a command",
                "Put the action first, as in `agentd exec list REF`, or put a command after `--`.",
            ));
        }
        match action {
            ExecCommand::Attach(command) => return control::attach(command, globals).await,
            ExecCommand::Logs { command, follow } => {
                return control::logs(command, follow, globals).await;
            }
            ExecCommand::List { reference } => control::list(&reference, globals).await?,
            ExecCommand::Signal { command, signal } => {
                control::signal(command, signal, globals).await?
            }
            ExecCommand::Stop(command) => control::stop(command, globals).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
