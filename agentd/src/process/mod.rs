//! The daemon's side of a sandbox: starts its keeper and spawner, and runs processes through them.

mod channel;
mod child;
mod error;
pub mod init;
mod keeper;
mod reaper;
mod sandbox;
mod spawner;

pub use child::{Child, Command, Exit, Process};
pub use error::Error;
pub use reaper::become_subreaper;
pub use sandbox::{Activity, Frozen, Sandbox};
