//! Tests of the public API, on real directories.

#![cfg(test)]

mod bulk;
mod corruption;
mod encryption;
mod export;
mod features;
mod fidelity;
mod fixture;
mod garbage_collection;
mod history;
mod journal;
mod multi_pass;
mod name_set;
mod namespaces;
mod random_edits;
mod restore;
mod s3;
mod s3_faults;
mod s3_profiles;
mod snapshot;
mod warm_cache;
mod watch;
