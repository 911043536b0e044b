//! Formats the daemon's messages as text and as JSON. Nothing here does I/O.

pub mod agent_output;
pub mod change;
pub mod checkpoint;
pub mod confinement;
pub mod event;
pub mod event_log;
pub mod exec;
pub mod explanation;
pub mod file;
pub mod git;
pub mod inspection;
pub mod markdown;
pub mod patch;
pub mod repair;
pub mod session;
pub mod text;
pub mod transcript;
pub mod turn;
pub mod usage;
mod value;
pub mod watch_event;

pub use value::{
    duration, enum_name, failure_json, format_age, format_size, non_empty, rfc3339, system_time,
};
