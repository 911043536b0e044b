//! Runs commands under Landlock, seccomp and, where it can, namespaces, without privileges.
//!
//! This crate is a part of the `agentd` and `sandbox-exec` binaries, and any of its items may change
//! in any release. Programs run `sandbox-exec`, or use `agentd-client`.
//!
//! A [`Policy`] says what is asked for, a [`SandboxPlan`] applies it to one workspace, and a [`ConfinementReport`]
//! says what holds. A program that starts sandboxes calls [`dispatch`] first, because the supervisor
//! of each sandbox is that same program, run again.

#![doc(hidden)]
#![allow(unsafe_code, reason = "confining and starting processes takes raw system calls")]

mod confine;
mod egress;
mod environment;
mod error;
mod link;
mod owner;
mod plan;
#[allow(missing_docs, reason = "only the daemon speaks this protocol")]
pub mod protocol;
mod report;
mod spawner;
mod standalone;
mod supervisor;
mod tag;

use std::process::ExitCode;

pub use agentd_types::{Limits, Namespaces, Network, Policy};
pub use confine::Confinement;
pub use confine::user::resolve_user;
pub use egress::RefusedConnection;
pub use environment::{base_environment, find_program};
pub use error::Error;
pub use owner::as_owner_if_denied;
pub use plan::{GIT_SETTINGS, SandboxPlan};
pub use report::{ConfinementReport, Enforcement, Guarantee, Tier};
pub use supervisor::kill_all;

/// The first argument that makes a program act as `sandbox-exec`.
const SANDBOX_EXEC_ARGUMENT: &str = "__sandbox-exec";

/// Acts as a supervisor or `sandbox-exec` if the command line says so, and returns the
/// status to exit with. Call it first in `main`, while the process has a single thread.
pub fn dispatch() -> Option<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match args.split_first()? {
        _ if args == protocol::SUPERVISOR_ARGUMENTS => Some(supervisor::main()),
        (first, rest) if first == SANDBOX_EXEC_ARGUMENT => Some(standalone::main(rest.to_vec())),
        _ => None,
    }
}

/// The whole of the `sandbox-exec` binary.
pub fn main() -> ExitCode {
    dispatch().unwrap_or_else(|| standalone::main(std::env::args_os().skip(1).collect()))
}
