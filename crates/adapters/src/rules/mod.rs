//! The adapter for the rule language, in which a profile describes a protocol of JSON lines.
//!
//! `rule_set`, `rule` and `pattern` hold what the profile says. `engine` applies the rules to
//! each line, and keeps parts of its state in `handshake` and `renderer`.

mod adapter;
mod engine;
mod handshake;
mod pattern;
mod renderer;
mod rule;
mod rule_set;

pub use adapter::RuleAdapter;
pub use engine::RuleEngine;
pub use rule::{Direction, Rule};
pub use rule_set::{HandshakeStep, RuleSet};
