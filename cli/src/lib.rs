//! The commands of the agentd binary.
//!
//! This crate is a part of the `agentd` binary, and any of its items may change in any release.
//! Programs use `agentd-client`.
//!
//! `commands` has one module for each, `route` finds or starts their daemon, and `output` formats
//! what they print.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod commands;
mod ctrl_c;
mod exit;
mod globals;
mod local_agents;
mod members;
mod output;
mod progress;
mod provider;
mod refusal;
mod route;
mod startup;
mod stdio;
mod terminal;
mod text_file;
pub mod toml_text;
mod usage;
mod variables;

use std::process::ExitCode;

pub use agentd_client::{Address, TokenEntry};
pub use commands::Command;
pub use globals::{Configured, Globals};
pub use members::for_each_member;
pub use provider::{Enclosure, SandboxDirectory};
pub use refusal::Refusal;
pub use usage::parse;

/// Runs a command to its end on a runtime of its own, and reports its failure.
pub fn run(globals: Globals, command: Command) -> ExitCode {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(cause) => return Refusal::system("start the async runtime", cause).report(),
    };
    let outcome = runtime.block_on(command.run(&globals));
    // A thread may still be blocked on stdin or stdout, and must not keep the process alive.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|refusal| refusal.report())
}
