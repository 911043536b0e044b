//! The daemon's side of a sandbox: starts its supervisor and spawner, and runs processes through them.

mod channel;
mod child;
mod dedup;
mod error;
mod info;
pub mod init;
mod pipe;
mod reaper;
mod sandbox;
mod spawner;
mod supervisor;
mod terminal;

pub use child::{ProcessExit, ProcessHandle, ProcessSpec, SpawnedProcess};
pub use dedup::StdinDeduplicator;
pub use error::Error;
pub use info::{ProcessInfo, describe_processes};
pub use pipe::OutputPipe;
pub use reaper::become_subreaper;
pub use sandbox::{FreezeGuard, Sandbox, SandboxActivity};
pub use terminal::Terminal;
