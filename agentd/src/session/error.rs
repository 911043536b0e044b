//! Why a session refuses a call.

use agentd_types::{ApiError, ErrorCode, Mode, SessionRef, State};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no session {0}")]
    NotFound(SessionRef),
    #[error("the reference {0} belongs to another session")]
    Exists(SessionRef),
    #[error("the session is held by the daemon at {0}")]
    OwnedBy(String),
    #[error("another daemon has taken the session over")]
    TakenOver,
    #[error("the session runs in {0} mode, and only rpc sessions take messages, sleep and wake")]
    NotInteractive(Mode),
    #[error("the session has exited")]
    Ended,
    #[error("the session is {0} and has no process")]
    NotRunning(State),
    #[error("the agent's input is closed")]
    InputClosed,
    #[error("the agent ended before the call was answered")]
    Unanswered,
    #[error("the session slept or ended during the call, whose changes may not be saved")]
    CutShort,
    #[error("the command may have run before the session's sandbox ended, so it is not run again")]
    MayHaveRun,
    #[error("the session is busy: {0}")]
    Busy(&'static str),
    #[error("the session became {0} with the message still in its inbox")]
    LeftPending(State),
    #[error("the idempotency key was used for a different message")]
    KeyReused,
    #[error("the session needs these variables, which are never stored: {0}")]
    MissingVariables(String),
    #[error("the session was lost before its first checkpoint")]
    NeverSaved,
    #[error("the session has no checkpoint")]
    NoCheckpoint,
    #[error("the agent did not resume its conversation: {0}")]
    NotResumed(String),
    #[error("the agent did not start: {0}")]
    NotStarted(String),
    #[error("the agent crashed: {0}")]
    Crashed(String),
    #[error("a stored {0} cannot be read: {1}")]
    Unreadable(&'static str, String),
    #[error("the session has no such approval open")]
    NoApproval,
    #[error(
        "the agent has no model provider: none of its keys is set, and it has no settings for one"
    )]
    NoProvider,
    #[error("the session was started with --no-session, so it is never saved")]
    NotStored,
    #[error("the session runs only in a {0} container, which this daemon does not start")]
    NeedsContainer(String),
    #[error("the session runs in a container, so its workspace cannot be another directory")]
    Enclosed,
    #[error("the daemon is exiting")]
    Exiting,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (code, fix) = match error {
            Error::NotFound(_) => (
                ErrorCode::SessionNotFound,
                "Check `agentd session list`, and the daemon's --store.",
            ),
            Error::Exists(_) => (ErrorCode::SessionExists, "Choose a new reference."),
            Error::OwnedBy(_) | Error::TakenOver => (
                ErrorCode::SessionOwnedElsewhere,
                "Ask that daemon. If it is gone, wait for its lease to end or run `session restore \
                 --take-over`.",
            ),
            Error::NotInteractive(_) => {
                (ErrorCode::SessionNotInteractive, "Start a session with `agentd run --mode rpc`.")
            }
            Error::Ended => (ErrorCode::SessionEnded, "`agentd session restore` starts it again."),
            Error::NotRunning(_) | Error::InputClosed | Error::Unanswered | Error::CutShort => {
                (ErrorCode::SessionNotRunning, "`agentd session inspect` shows its state.")
            }
            Error::MayHaveRun => (
                ErrorCode::ExecNotFound,
                "Look for its effects, and run it again if they are missing.",
            ),
            Error::Busy(_) => (
                ErrorCode::SessionBusy,
                "Wait for it to be idle, interrupt it, or hibernate it with --force.",
            ),
            Error::LeftPending(_) => (
                ErrorCode::SessionNotRunning,
                "`agentd session restore` wakes it and delivers the message.",
            ),
            Error::KeyReused => (ErrorCode::InvalidArgument, "Use a new key for each message."),
            Error::MissingVariables(_) => {
                (ErrorCode::ResumeFailed, "Set them, then run `agentd session restore`.")
            }
            Error::NoCheckpoint => (
                ErrorCode::CheckpointNotFound,
                "Take one with `agentd session checkpoint` while it runs.",
            ),
            Error::NeverSaved => (ErrorCode::ResumeFailed, "Start a new session."),
            Error::NotResumed(_) => (
                ErrorCode::ResumeFailed,
                "`agentd session restore` can go back with --checkpoint, or keep the files with --new-conversation.",
            ),
            Error::NotStarted(_) => (
                ErrorCode::AgentCrashed,
                "`agentd session logs` shows its output, and `agentd doctor` checks its installation.",
            ),
            Error::Crashed(_) => {
                (ErrorCode::AgentCrashed, "`agentd session attach --no-follow` shows its output.")
            }
            Error::Unreadable(..) => (ErrorCode::CheckpointCorrupt, "Use the newest agentd."),
            Error::NoApproval => {
                (ErrorCode::NoPendingApproval, "`agentd session inspect` shows the open ones.")
            }
            Error::NoProvider => (
                ErrorCode::NoProviderConfigured,
                "Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, use --env or --pass-env, or log in with the agent itself.",
            ),
            Error::NotStored => (ErrorCode::InvalidArgument, "Start a session without that flag."),
            Error::NeedsContainer(_) => (
                ErrorCode::SandboxRequired,
                "Wake it with `agentd session send` or `restore`, without --addr.",
            ),
            Error::Enclosed => (
                ErrorCode::InvalidArgument,
                "Leave out -C. `agentd fs get` and `agentd session export` copy its files out.",
            ),
            Error::Exiting => (ErrorCode::DaemonExiting, "Try again on this daemon's successor."),
        };
        Self::new(code, error, fix)
    }
}
