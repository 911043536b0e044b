//! The state machine of a session whose agent is running. It is a pure function: an `Input` and the
//! time go in, and `Effect`s come out.

mod backoff;
mod machine;
mod messages;
mod reason;
mod schedule;
#[cfg(test)]
mod tests;

pub use self::{
    backoff::Backoff,
    machine::{READY_TIMEOUT, StateMachine},
    messages::{Effect, Input, MachineConfig, RunEnd},
    reason::Reason,
};
