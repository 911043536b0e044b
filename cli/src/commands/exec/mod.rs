//! `agentd exec`: runs a command in a session's sandbox, and looks after those that run.

mod control;
mod foreground;
mod request;
mod start;

use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;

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
    action: Option<Action>,
    #[command(flatten)]
    start: request::Start,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List a session's commands and services
    List {
        /// The session's reference
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Take up a command's input, output and exit status again
    Attach(Target),
    /// Print the output that is kept of a command or service
    Logs {
        #[command(flatten)]
        target: Target,
        /// Wait for more until it ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Send a signal to a command's process group
    Signal {
        #[command(flatten)]
        target: Target,
        /// A name or a number: INT, SIGINT, int or 2
        #[arg(value_parser = values::signal)]
        signal: i32,
    },
    /// End a command or service, and all that it started
    Stop(Target),
}

#[derive(Debug, clap::Args)]
struct Target {
    /// The session's reference
    #[arg(value_name = "REF")]
    reference: String,
    /// The command's id, as `exec list` shows it
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
}

impl Exec {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let Some(action) = self.action else { return self.start.run(globals).await };
        if self.start != request::Start::default() {
            return Err(CliError::invalid(
                "an action takes none of the arguments that start a command",
                "Put the action first, as in `agentd exec list REF`, or put a command after `--`.",
            ));
        }
        match action {
            Action::Attach(target) => return control::attach(target, globals).await,
            Action::Logs { target, follow } => return control::logs(target, follow, globals).await,
            Action::List { reference } => control::list(&reference, globals).await?,
            Action::Signal { target, signal } => control::signal(target, signal, globals).await?,
            Action::Stop(target) => control::stop(target, globals).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
