//! The providers `docker` and `podman`, which give a session a container while it is awake.
//!
//! `provider` implements the trait, and `container` has the steps for one session. `spec` collects
//! the mounts and arguments that the container's daemon needs, and `create_body` turns them into a
//! request. `client` makes the calls to the engine's API, which `connection` knows how to reach.

mod client;
mod connection;
mod container;
mod create_body;
mod dial_stdio;
mod engine;
mod files;
mod podman_service;
mod provider;
mod spec;

pub use provider::DockerProvider;
