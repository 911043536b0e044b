//! The interface between a session and the protocol of its agent.

use agentd_types::{Answer, Approval, PlanStep, Prompt, ResumeState, ToolCall, ToolResult, Usage};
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

    /// Gives the agent a message, which starts one turn. If the agent can be steered and a turn is
    /// running, the message joins that turn.
    fn send_message(&mut self, prompt: &Prompt) -> Vec<AgentEvent>;

    /// Cancels the open approvals, and then the turn if there is one.
    fn interrupt(&mut self) -> Vec<AgentEvent>;

    /// Answers an open approval. Returns None if the protocol has no way to give this answer.
    fn answer_approval(&mut self, id: &str, answer: &Answer) -> Option<Vec<AgentEvent>>;

    /// Asks for the cost so far, if the agent would otherwise report it only when its turn ends.
    fn request_cost(&mut self) -> Vec<AgentEvent> {
        Vec::new()
    }

    /// Whether the agent says when it is busy and when it has settled. A plain command does not.
    fn has_turns(&self) -> bool;

    /// Whether a turn is running. Unlike [`AgentEvent::Busy`], this leaves out a request that is
    /// only waiting for its response.
    fn is_in_turn(&self) -> bool;

    /// What a checkpoint must store so that the next process can resume this conversation.
    fn resume_state(&self) -> &ResumeState;
}

/// A line that an agent is about to append to its conversation's file.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct AwaitedLine {
    /// The directory in the private home that the file is in, at any depth.
    pub directory: &'static str,
    /// The conversation's id, which is a part of the file's name.
    pub conversation: String,
    /// The texts that the line holds.
    pub texts: [String; 2],
}

/// Something that an adapter has learned from its agent, or wants the session to do.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum AgentEvent {
    /// The agent's output, byte for byte, except for the lines that only the adapter asked for.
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
    /// A streamed piece of the model's reasoning.
    Reasoning(String),
    /// The agent's whole plan.
    Plan(Vec<PlanStep>),
    /// The agent calls a tool.
    ToolCall(ToolCall),
    /// A running tool call has printed some more.
    ToolOutput { id: String, text: String },
    /// A tool call has ended.
    ToolResult(ToolResult),
    /// A step has ended: the tool calls of one reply of the model all have their results. If the agent
    /// may not have written those to its conversation's file yet, this says which line to wait for.
    StepEnded(Option<AwaitedLine>),
    /// All that this process has used so far. It replaces the last such event.
    Usage(Usage),
    /// Something that the user should know, and that does not fail the turn.
    Notice(String),
    /// The latest final answer. After an `Error` in the same turn, it means that a retry succeeded.
    Answer(String),
    /// A model call failed, or a message was rejected.
    Error(String),
    /// The agent waits for a decision. `is_for_tool` means that it asks whether the tool in the
    /// title may run, which the session's rules can answer.
    Approval { approval: Approval, is_for_tool: bool },
    /// The agent has stopped waiting for that decision. `answer` is None if it is not known.
    ApprovalClosed { id: String, answer: Option<Answer> },
    /// Comes in place of `Ready`, and says why. The agent may have refused the handshake, or opened
    /// another conversation than the saved one.
    HandshakeFailed(String),
}
