//! What can be asked of a session's task.

use std::path::PathBuf;

use agentd_checkpoint::CheckpointId;
use agentd_types::{ApiError, Approval, MessageId, Result, Retired, Spec};
use bytes::Bytes;
use tokio::sync::oneshot;

use super::{
    Labels, Repository, Taken, Variables, Visit, journal::record::Summary, task::fork::Fork,
};
use crate::workspace::Placement;

/// Where a command's result goes. The caller may have left, which changes nothing.
pub struct Reply<T>(oneshot::Sender<Result<T>>);

impl<T> Reply<T> {
    pub fn channel() -> (Self, oneshot::Receiver<Result<T>>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    pub fn send(self, result: Result<T>) {
        self.0.send(result).ok();
    }

    pub fn refuse(self, failure: impl Into<ApiError>) {
        self.send(Err(failure.into()));
    }

    pub fn is_awaited(&self) -> bool {
        !self.0.is_closed()
    }
}

pub enum Command {
    Create(Box<Creation>, Reply<()>),
    Fork(Box<Fork>, Reply<()>),
    Send(Letter, Variables, Reply<Receipt>),
    Type(Typed, Variables, Reply<()>),
    Visit(Variables, Reply<Visit>),
    /// Changes the summary durably, and wakes nothing.
    Amend(Amendment, Reply<()>),
    Answer {
        id: Option<String>,
        allow: bool,
        reply: Reply<Approval>,
    },
    Signal(i32, Reply<()>),
    Interrupt(Reply<()>),
    Stop(Reply<()>),
    Checkpoint {
        label: Option<String>,
        reply: Reply<Taken>,
    },
    Hibernate {
        force: bool,
        reply: Reply<Taken>,
    },
    Restore(Restoration, Variables, Reply<()>),
    Destroy(Reply<()>),
    /// The daemon has restarted and found the session's private directory.
    Recover(Reply<()>),
}

impl Command {
    pub(super) fn refuse(self, failure: ApiError) {
        match self {
            Self::Send(.., reply) => reply.refuse(failure),
            Self::Visit(_, reply) => reply.refuse(failure),
            Self::Answer { reply, .. } => reply.refuse(failure),
            Self::Checkpoint { reply, .. } | Self::Hibernate { reply, .. } => reply.refuse(failure),
            Self::Create(_, reply)
            | Self::Fork(_, reply)
            | Self::Amend(_, reply)
            | Self::Type(.., reply)
            | Self::Signal(_, reply)
            | Self::Interrupt(reply)
            | Self::Stop(reply)
            | Self::Restore(.., reply)
            | Self::Destroy(reply)
            | Self::Recover(reply) => reply.refuse(failure),
        }
    }
}

/// It must leave the summary as it was if it fails.
pub type Amendment = Box<dyn FnOnce(&mut Summary) -> Result<()> + Send + Sync>;

/// A new session.
pub struct Creation {
    /// Its `cwd` may still be absolute.
    pub spec: Spec,
    /// The directory to borrow. Without one the daemon makes its own.
    pub workspace: Option<PathBuf>,
    pub repository: Option<Repository>,
    pub task: Option<String>,
    pub open_input: bool,
    pub variables: Variables,
    pub labels: Labels,
    /// A digest of the request, which is the same for a retry on any daemon.
    pub request: String,
}

/// A message that has not been accepted yet.
pub struct Letter {
    pub text: String,
    pub key: Option<String>,
    /// The caller waits for the end of its turn.
    pub wait: bool,
}

/// Proof that a message is durable, and what has become of it.
pub struct Receipt {
    pub id: MessageId,
    pub retired: Option<Retired>,
    pub wake_failure: Option<ApiError>,
}

/// Bytes for the agent's stdin.
pub struct Typed {
    pub data: Bytes,
    pub close: bool,
    /// Who writes, and how many times they have, so that a retry can be recognised.
    pub serial: Option<(String, u64)>,
}

/// A wake without a message.
#[derive(Default)]
pub struct Restoration {
    pub placement: Placement,
    pub take_over: bool,
    /// Rolls back to this.
    pub checkpoint: Option<CheckpointId>,
    pub new_conversation: bool,
}

impl Restoration {
    pub(super) fn changes_base(&self) -> bool {
        self.checkpoint.is_some() || self.new_conversation
    }
}
