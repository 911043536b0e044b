//! Sandbox providers, which start, find and remove the daemons that sessions run in.
//!
//! `provider` defines the trait. `local` implements it with the on-demand local daemon, and `docker`
//! with a container for each awake session, on Docker or Podman.

mod docker;
mod initial_files;
mod local;
mod preset;
mod provider;
mod selection;
mod startup;

pub use docker::DockerProvider;
pub use initial_files::InitialFiles;
pub use local::LocalProvider;
pub use preset::Preset;
pub use provider::{Endpoint, FoundSandbox, RemoveScope, SandboxRequest, Selector};
pub use selection::{ProviderKind, Providers};
