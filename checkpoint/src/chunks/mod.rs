//! Chunks in a store: finding them, reading them, and writing those that are new.
//!
//! Readers and writers block. They run on worker threads, and reach the store through a handle
//! to the runtime.

mod index;
mod packer;
mod reader;
mod writer;

pub use index::{Index, Location};
pub use packer::Packer;
pub use reader::{Reader, Wanted};
pub use writer::Writer;
