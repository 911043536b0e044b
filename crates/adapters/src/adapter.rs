//! The interface between a session and the protocol of its agent.

use agentd_types::ResumeState;
use bytes::Bytes;

/// Follows the protocol of one agent process.
///
/// An adapter is a state machine with no I/O. The session gives it the agent's output and the
/// clients' requests, and handles the events that come back, in order.
pub trait Adapter: Send + Sync {
    /// Begins the handshake. An agent that has none is [`AgentEvent::Ready`] at once.
    fn start(&mut self) -> Vec<AgentEvent>;

    /// Reads the next bytes of the agent's stdout, which may start or end in the middle of a line.
    fn read_output(&mut self, bytes: Bytes) -> Vec<AgentEvent>;

    /// Reports that the agent's stdout has closed.
    fn end_of_output(&mut self) -> Vec<AgentEvent>;

    /// Reads bytes that the session has written to the agent's stdin for a client.
    fn observe_input(&mut self, bytes: &[u8]) -> Vec<AgentEvent>;

    /// Gives the agent a message, which starts one turn.
    fn send_message(&mut self, text: &str) -> Vec<AgentEvent>;

    /// Cancels the open approvals, and then the turn if there is one.
    fn interrupt(&mut self) -> Vec<AgentEvent>;

    /// Answers an open approval. Returns None if the protocol has no way to give this answer.
    fn answer_approval(&mut self, id: &str, allow: bool) -> Option<Vec<AgentEvent>>;

    /// Whether the agent says when it is busy and when it has settled. A plain command does not.
    fn has_turns(&self) -> bool;

    /// Whether a turn is running. Unlike [`AgentEvent::Busy`], this leaves out a request that is
    /// only waiting for its response.
    fn is_in_turn(&self) -> bool;

    /// What a checkpoint must store so that the next process can resume this conversation.
    fn resume_state(&self) -> &ResumeState;
}

/// Something that an adapter has learned from its agent, or wants the session to do.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum AgentEvent {
    /// The agent's output, byte for byte, except for its replies to the handshake.
    Stdout(Bytes),
    /// The session must write these bytes to the agent's stdin.
    Write(Bytes),
    /// The handshake is over, and the agent takes messages.
    Ready,
    /// A turn is running, or a request is unanswered.
    Busy,
    /// No turn is running any more, and every request has been answered.
    Settled,
    /// A streamed piece of an answer.
    Text(String),
    /// The agent runs a tool.
    ToolCall { name: String, arguments: String },
    /// The latest final answer. After an `Error` in the same turn, it means that a retry succeeded.
    Answer(String),
    /// A model call failed, or a message was rejected.
    Error(String),
    /// The agent waits for a decision.
    Approval { id: String, title: String, detail: String },
    /// The agent has stopped waiting for that decision.
    ApprovalClosed { id: String },
    /// Comes in place of `Ready` if the agent did not resume the conversation, and says why.
    Mismatch(String),
}
