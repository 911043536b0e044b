//! The `agentd` binary: the daemon, its command line, and the confinement that it runs itself as.

mod manual;

use std::process::ExitCode;

use agentd::{Config, ServeArgs};
use agentd_cli::{CliError, Globals};

/// Runs an AI agent confined, puts it to sleep when idle, and wakes it in a fresh sandbox.
#[derive(clap::Parser)]
#[command(name = "agentd", version, after_help = manual::FIRST_STEPS)]
#[command(mut_subcommands = manual::with_examples)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the daemon
    Serve(Box<ServeArgs>),
    #[command(flatten)]
    Client(Box<agentd_cli::Command>),
    #[command(flatten)]
    Manual(manual::Manual),
}

fn main() -> ExitCode {
    if let Some(code) = agentd_sandbox::dispatch() {
        return code;
    }
    match agentd_cli::parse() {
        Err(code) => code,
        Ok(Arguments { command: Command::Client(command), globals }) => {
            agentd_cli::run(globals.over(agentd::configured_paths()), *command)
        }
        Ok(Arguments { command: Command::Manual(manual), .. }) => {
            let written = manual.write(<Arguments as clap::CommandFactory>::command());
            written.map_or_else(|failure| CliError::from(failure).report(), |()| ExitCode::SUCCESS)
        }
        Ok(Arguments { command: Command::Serve(args), globals }) => {
            // The parsed arguments do not say which of them were given.
            let given = <Arguments as clap::CommandFactory>::command().get_matches();
            let given = given.subcommand_matches("serve").unwrap_or(&given);
            let served = Config::new(args.config.as_deref(), given, globals.locations().flags)
                .and_then(agentd::serve);
            served.map_or_else(|error| CliError::from(error).report(), |()| ExitCode::SUCCESS)
        }
    }
}
