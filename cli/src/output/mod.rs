//! Turns the daemon's messages into what is printed. Nothing here does I/O.

pub mod change;
pub mod checkpoint;
pub mod confinement;
pub mod event;
pub mod exec;
pub mod file;
pub mod git;
pub mod inspection;
pub mod narrative;
pub mod session;
pub mod sighting;
pub mod text;
pub mod transcript;
mod value;

pub use value::{age, duration, failure_json, name, present, size, system_time};
