//! Reads processes from `/proc`, and signals them.
//!
//! A checkpoint waits for these reads while it freezes a sandbox. Each file is therefore opened by
//! its path and only parsed by `procfs`, whose `Process` and `Task` would open a directory as well.

pub(crate) mod mapped_files;
pub(crate) mod owner;
pub(crate) mod process;
pub(crate) mod spawn_id;
pub(crate) mod tree;
