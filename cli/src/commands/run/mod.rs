//! `agentd run`: creates a session, and relays its agent's input and output until that exits.

mod definition;
mod foreground;
mod options;
mod request;
mod sandbox;
mod start;
mod task;
#[cfg(test)]
mod tests;
mod unsupported;

pub use request::Run;
pub use start::run;
