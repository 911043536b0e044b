//! Runs git in a session's sandbox: clone, status and diff.
//!
//! Git never runs outside a sandbox, because a repository's settings can name programs to execute.

mod clone;
mod clone_request;
mod diff;
mod process;
mod query;
mod remote;
mod status;
mod stderr;
mod workspace_path;

pub use self::{
    clone::run_clone,
    clone_request::CloneRequest,
    diff::DiffRequest,
    remote::{Remote, env_value},
    status::{FileChange, GitStatus, StatusEntry},
    workspace_path::WorkspacePath,
};
