//! The `agentd` binary: it parses the command line, and runs the daemon or a CLI command.

mod manual;

use std::process::ExitCode;

use agentd::{Config, ServeArgs};
use agentd_cli::{CliError, Globals};
use agentd_types::Result;
use clap::CommandFactory;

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
    // The daemon runs this same binary as each session's supervisor.
    if let Some(code) = agentd_sandbox::dispatch() {
        return code;
    }
    let Arguments { command, globals } = match agentd_cli::parse() {
        Ok(arguments) => arguments,
        Err(code) => return code,
    };
    match command {
        Command::Serve(args) => exit_code(serve(&args, &globals)),
        Command::Client(command) => {
            agentd_cli::run(globals.with_configured_paths(agentd::configured_paths()), *command)
        }
        Command::Manual(manual) => exit_code(manual.write(Arguments::command())),
    }
}

fn serve(args: &ServeArgs, globals: &Globals) -> Result<()> {
    // `args` does not say which flags were given and which are defaults, so parse them again.
    let matches = Arguments::command().get_matches();
    let matches = matches.subcommand_matches("serve").unwrap_or(&matches);
    agentd::serve(Config::load(args, matches, globals.locations().flags)?)
}

/// Prints the error, if there is one.
fn exit_code(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => CliError::from(error).report(),
    }
}
