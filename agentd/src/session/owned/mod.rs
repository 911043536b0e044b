//! A session that this daemon owns, from its creation or claim to its release.

mod capture;
mod commit;
mod session;

pub use self::{
    commit::{AgentSnapshot, CommitResult, HOME_ROOT, WORKSPACE_ROOT},
    session::{FlushOutcome, OwnedSession, WrittenMessage},
};
