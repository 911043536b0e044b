//! Goes past the limits of `docs/reference/limits.md`, with the daemon and the CLI under a cap on memory.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod connections;
mod files;
mod fixture;
mod limit;
mod output;
mod proxy;
mod queues;
mod requests;
mod settings;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn text(length: usize) -> String {
    "x".repeat(length)
}
