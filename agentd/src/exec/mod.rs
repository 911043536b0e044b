//! Commands that run beside a session's agent: their output, their input and their end.
//!
//! An `order` says what to run, `running` follows it to its end and fills its `output`, and the
//! `table` lists those of one sandbox.

mod output;
pub mod ports;
mod running;
mod service_log;
mod shell;
mod table;

pub use self::{
    output::{Ended, Piece, Reader, Reading, Stream},
    running::{Exec, Site, Snapshot},
    service_log::path as log_path,
    table::{Execs, not_found},
};
