//! Routes each call to the daemon of its session, and starts sandboxes on demand.
//!
//! This crate is a part of the `agentd` binary, and any of its items may change in any release.
//! Programs use `agentd-client`.
//!
//! A command starts at [`Daemon`], which connects to the given address or to the local daemon.
//! Beside the local daemon, the `router` decides whether a session's calls go there or to a sandbox
//! of the session's own. It asks the `providers` to start, find and remove those sandboxes.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod connect;
mod daemon;
mod error;
mod event_reader;
mod locality;
mod new_sandbox;
mod options;
mod providers;
mod reference;
mod router;
mod token;
pub mod variables;

pub use daemon::Daemon;
pub use event_reader::EventReader;
pub use locality::Locality;
pub use new_sandbox::{NewSandbox, choose_sandbox};
pub use options::ConnectOptions;
