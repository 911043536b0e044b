//! The daemon's side of a sandbox. It starts the sandbox's supervisor and spawner, and runs processes
//! through them. The `agentd_sandbox` crate explains those two helper processes.
//!
//! Start at [`Sandbox`].

mod cgroup;
mod dedup;
pub mod descriptors;
mod error;
mod exit;
mod handle;
mod info;
pub mod init;
mod memory;
mod memory_use;
mod monitor;
mod pipe;
mod sandbox;
mod socket;
mod spawner;
mod spec;
mod supervisor;
mod supervisor_process;
mod terminal;

pub use dedup::StdinDeduplicator;
pub use error::Error;
pub use exit::ProcessExit;
pub use handle::{ProcessHandle, SpawnedProcess};
pub use info::{ProcessInfo, describe_processes};
pub use memory::{MemoryWatch, MemoryWatcher, WatchedSandbox};
pub use pipe::OutputPipe;
pub use sandbox::Sandbox;
pub use spec::ProcessSpec;
pub use supervisor::{FreezeGuard, SandboxActivity};
pub use supervisor_process::become_subreaper;
pub use terminal::Terminal;
