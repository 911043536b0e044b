//! The provider `local`, which runs sessions in the local daemon and starts that on demand.

mod launcher;
mod provider;

pub use provider::LocalProvider;
