//! The `agentd` binary: the daemon, its command line, and the confinement that it runs itself as.

mod agent;
mod api;
mod catalog;
mod config;
mod detached;
mod disk;
mod exec;
mod failure;
mod files;
mod git;
mod log;
mod manual;
mod metrics;
mod process;
mod server;
mod session;
mod state_dir;
mod workspace;

use std::process::ExitCode;

use agentd_cli::{Globals, Refusal, toml_text};

use crate::{
    config::{Config, ServeArgs},
    failure::Failure,
};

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
            agentd_cli::run(config::for_client(globals), *command)
        }
        Ok(Arguments { command: Command::Manual(manual), .. }) => {
            let written = manual.write(<Arguments as clap::CommandFactory>::command());
            written.map_or_else(|failure| Refusal::from(failure).report(), |()| ExitCode::SUCCESS)
        }
        Ok(Arguments { command: Command::Serve(args), globals }) => {
            // The parsed arguments do not say which of them were given.
            let given = <Arguments as clap::CommandFactory>::command().get_matches();
            let given = given.subcommand_matches("serve").unwrap_or(&given);
            let served = Config::new(args.config.as_deref(), given, globals)
                .and_then(|config| Ok(server::run(config)?));
            served.map_or_else(|refusal| refusal.report(), |()| ExitCode::SUCCESS)
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code.to_string(), failure.message, failure.fix)
    }
}
