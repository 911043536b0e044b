//! Checkpoints restore exactly, whatever happens to the daemon or the store.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod crashes;
mod damage;
mod failures;
mod fidelity;
mod freezing;
mod objects;
mod one_writer;
mod outages;
mod repair;
mod retention;
mod rollbacks;
mod shell;
