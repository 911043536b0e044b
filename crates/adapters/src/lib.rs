//! How agentd starts each kind of agent and follows its protocol. This crate does no I/O.
//!
//! A [`Profile`] describes one kind of agent, in the format of `docs/reference/profiles.md`. It
//! builds the agent's command line, and makes an [`Adapter`] for each process. The adapter turns
//! the agent's output into [`AgentEvent`]s, and the clients' requests into lines for its stdin.
//!
//! To support a new protocol in code, implement [`Adapter`] in a module beside `plain` and `rules`,
//! and add a variant for it in `protocol`.
//!
//! This crate is a part of the `agentd` binary, and any of its items may change in any release.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod adapter;
mod captures;
mod error;
mod json_line;
mod lines;
mod output_only;
mod plain;
mod profile;
mod profiles;
mod protocol;
mod rules;
mod start;
mod template;
#[cfg(test)]
mod tests;

pub use adapter::{Adapter, AgentEvent};
pub use error::ProfileError;
pub use profile::{AgentCommand, HomePath, Invocation, NpmPackage, OptionFile, Profile, Version};
pub use profiles::Profiles;
pub use start::Start;
