//! Deduplicated checkpoints of directory trees, and a fenced journal, in an object store.
