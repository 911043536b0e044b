//! What the machine is told, and what it answers.

use std::time::Duration;

use agentd_types::Outcome;

/// What does not change while the agent runs.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The session takes messages and hibernates.
    pub interactive: bool,
    /// The profile can tell when the agent is in a turn.
    pub has_turns: bool,
    /// It has a store to sleep in.
    pub is_stored: bool,
    pub idle_timeout: Duration,
    /// How long an approval may stay open before it is denied and the session hibernates.
    pub approval_timeout: Duration,
}

/// Something that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Ready,
    Queued,
    Busy,
    Settled,
    /// Whether any approval is open.
    Waiting(bool),
    /// Restarts the idle timer.
    Activity,
    /// A visit began or ended, and whether any goes on.
    Visited(bool),
    /// The deadline has come.
    Tick,
    Checkpoint,
    Saved,
    SaveFailed,
    Hibernate {
        force: bool,
    },
    Interrupt,
    Stop,
    /// The daemon is exiting.
    Shutdown,
    /// A client sent a signal that asks the agent to end, so that an exit is no crash.
    ExitInvited,
    /// The agent says that a write failed for lack of space, so its own files may be torn.
    OutOfSpace,
    AgentEnded {
        success: bool,
    },
}

/// Something for the session's task to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Give the oldest message to the agent.
    Deliver,
    /// Take a checkpoint, and answer with `Saved` or `SaveFailed`.
    Save(Save),
    CancelTurn,
    Terminate,
    Kill,
    /// Refuse those who asked for hibernation: the session has new work.
    StayAwake,
    /// The last effect.
    End(Ending),
}

/// What a checkpoint is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Save {
    /// A wake may start from it. Otherwise it is a snapshot of a turn under way.
    pub base: bool,
    /// It retires the oldest message.
    pub retire: Option<Outcome>,
    /// It answers the oldest request for a checkpoint.
    pub requested: bool,
    /// The processes stay frozen afterwards, so that nothing changes before they are ended.
    pub before_sleep: bool,
}

/// Why the agent's run is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The base is durable.
    Hibernated,
    /// The agent is gone, and its files are the next base.
    Ended { crashed: bool, retire: Option<Outcome> },
    /// The agent died or ran out of space in a turn, which must start again from the base.
    CrashedInTurn,
    /// The agent never answered the handshake.
    NeverReady { invited: bool },
}
