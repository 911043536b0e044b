//! Commands that run beside a session's agent.

#[derive(Default)]
pub struct Execs;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Order;
