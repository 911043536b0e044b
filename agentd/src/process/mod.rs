//! The daemon's side of a sandbox: starts its keeper and spawner, and runs processes through them.

mod channel;
mod child;
mod error;
pub mod init;
mod keeper;
mod pipe;
mod reaper;
mod sandbox;
mod serials;
mod spawner;
mod terminal;
mod usage;

pub use child::{Child, Command, Exit, Process};
pub use error::Error;
pub use pipe::Pipe;
pub use reaper::become_subreaper;
pub use sandbox::{Activity, Frozen, Sandbox};
pub use serials::Serials;
pub use terminal::Terminal;
pub use usage::{Usage, usage};
