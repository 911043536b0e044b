//! The adapter for the rule language, in which a profile describes a protocol of JSON lines.
//!
//! `rule_set`, `rule` and `pattern` hold what the profile says. `adapter` splits the agent's output
//! into lines, and `engine` applies the rules to each. The engine keeps parts of its state in
//! `handshake`, `approvals` and `renderer`.

mod adapter;
mod approvals;
mod engine;
mod handshake;
mod pattern;
mod renderer;
mod rule;
mod rule_set;

pub use adapter::RuleAdapter;
pub use rule::{Direction, Rule};
pub use rule_set::{HandshakeStep, RuleSet};
