//! What a checkpoint needs to know of the agent.

use agentd_types::{ResumeState, TurnResult};

use crate::{process::Sandbox, session::runner::TurnRecord};

/// The default is for a session that has no agent.
#[derive(Clone, Default)]
pub struct AgentSnapshot {
    /// The sandbox to freeze, while the agent's processes run.
    pub sandbox: Option<Sandbox>,
    pub resume_state: ResumeState,
    /// The turn that the agent has had since the resume checkpoint, if it has had one.
    pub turn: Option<TurnRecord>,
    /// What came of each message that the commit takes off the queue.
    pub results: Vec<TurnResult>,
}
