//! What the daemon knows about agents, all of it read from profiles: how to launch and resume one,
//! and what its output means. `docs/reference/profiles.md` describes the format.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod adapter;
mod captures;
mod catalog;
mod error;
mod home;
mod install;
mod launch;
mod lines;
mod profile;
mod protocol;
mod record;
mod rule;
mod template;
#[cfg(test)]
mod tests;

pub use adapter::{Adapter, AgentEvent};
pub use catalog::Profiles;
pub use error::Error;
pub use launch::Invocation;
pub use profile::{Profile, Start};
