//! Confines a process. The base tier is Landlock, no capabilities, no new privileges, resource
//! limits and a seccomp filter. The namespace tier applies the same inside new namespaces.
//!
//! A [`Confinement`] describes what to apply. [`launch::fork_confined`] forks a child, sets up its
//! namespaces, and then calls `restrict` in it for the rest.

mod capabilities;
mod confinement;
pub(crate) mod context;
pub(crate) mod descriptors;
mod host_pids;
pub(crate) mod landlock;
pub(crate) mod launch;
pub(crate) mod limits;
pub(crate) mod mounts;
pub(crate) mod namespaces;
pub(crate) mod proxy;
mod restrict;
mod rule;
mod seccomp;
pub(crate) mod tmp_link;
pub(crate) mod user;

pub use self::confinement::Confinement;
pub(crate) use self::confinement::{AllowedSockets, FIRST_ABI_WITH_TCP, NetworkAccess};
pub(crate) use self::rule::{PathAccess, PathRule};
