//! Tests of the real `sandbox-exec` binary, against files, processes and servers that each test
//! makes for itself.

#![cfg(test)]

mod denials;
mod fixture;
mod namespaces;
mod refusals;
mod supervisor;
