//! Runs commands under Landlock, seccomp and, where it can, namespaces, without privileges.
//!
//! This crate is a part of the `agentd` and `sandbox-exec` binaries, and any of its items may change
//! in any release. Programs run `sandbox-exec`, or use `agentd-client`.
//!
//! A [`Policy`] says what is asked for, a [`Plan`] applies it to one workspace, and a [`Report`]
//! says what holds. A program that starts sandboxes calls [`dispatch`] first, because the keeper
//! of each sandbox is that same program, run again.

#![doc(hidden)]
#![allow(unsafe_code, reason = "confining and starting processes takes raw system calls")]

mod confine;
mod egress;
mod environment;
mod error;
mod keeper;
mod link;
mod owner;
mod plan;
mod report;
mod spawner;
mod standalone;
mod tag;
#[allow(missing_docs, reason = "only the daemon speaks this protocol")]
pub mod wire;

use std::process::ExitCode;

pub use agentd_types::{Limits, Namespaces, Network, Policy};
pub use confine::Confinement;
pub use confine::user::resolve_user;
pub use egress::Refusal;
pub use environment::{base_environment, find_program};
pub use error::Error;
pub use keeper::sweep;
pub use owner::as_owner_if_denied;
pub use plan::{GIT_SETTINGS, Plan};
pub use report::{Guarantee, Report, Status, Tier};

/// The first argument that makes a program act as `sandbox-exec`.
const SANDBOX_EXEC_ARGUMENT: &str = "__sandbox-exec";

/// Acts as a keeper or `sandbox-exec` if the command line says so, and returns the
/// status to exit with. Call it first in `main`, while the process has a single thread.
pub fn dispatch() -> Option<ExitCode> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    match args.split_first()? {
        _ if args == wire::KEEPER_ARGUMENTS => Some(keeper::main()),
        (first, rest) if first == SANDBOX_EXEC_ARGUMENT => Some(standalone::main(rest.to_vec())),
        _ => None,
    }
}

/// The whole of the `sandbox-exec` binary.
pub fn main() -> ExitCode {
    dispatch().unwrap_or_else(|| standalone::main(std::env::args_os().skip(1).collect()))
}
