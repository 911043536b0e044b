//! Tests of the public API, on real directories.

#![cfg(test)]

mod collection;
mod damage;
mod encryption;
mod exporting;
mod features;
mod fidelity;
mod fixture;
mod history;
mod journal;
mod namespaces;
mod passes;
mod priming;
mod random;
mod restoring;
mod s3;
mod s3_faults;
mod snapshot;
mod watching;
