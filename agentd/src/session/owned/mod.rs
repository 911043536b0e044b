//! A session that this daemon owns, from its creation or claim to its release.

mod awaited_line;
mod capture;
mod commit;
mod contents;
mod session;
mod snapshot;

pub use self::{
    commit::CommitResult,
    contents::{HOME_ROOT, WORKSPACE_ROOT, find_undoable},
    session::{FlushOutcome, OwnedSession, WrittenMessage, check_new_message},
    snapshot::AgentSnapshot,
};
