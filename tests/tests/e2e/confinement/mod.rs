//! Confinement is enforced or refused. Each denial has a control that runs the same action
//! unconfined, and every target is a file, process or loopback server that the test made.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

mod allowed_hosts;
mod canaries;
mod fixture;
mod inheritance;
mod limits;
mod neighbours;
mod no_pattern_list;
mod policy;
mod report;
mod run_as;
mod settings;
mod sockets;
mod system_calls;
