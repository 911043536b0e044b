//! Tests of the real `sandbox-exec` binary, against canary files, processes and servers.

#![cfg(test)]

mod denials;
mod namespaces;
mod refusals;
mod site;
mod supervisor;
