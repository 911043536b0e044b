//! `exec --background`, and the ports of a session.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod lifetime;
mod ports;
mod shutdown;
