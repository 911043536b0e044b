//! Gives a session a container of its own, whenever it is awake.
//!
//! A `preset` says what the container gets, its `directory` is what it leaves on this machine, and
//! `container` has the `engine` start it with the `supplies` that its daemon needs.

mod container;
mod directory;
mod engine;
mod preset;
mod supplies;
mod workspace;

pub use agentd_types::{ContainerConfig, SandboxDirectory};
pub use container::Container;
pub use directory::{address, listens};
pub use engine::Engine;
pub use preset::Preset;
pub use workspace::Origin;

/// Where the workspace is in every container.
pub const WORKSPACE: &str = "/workspace/repo";
