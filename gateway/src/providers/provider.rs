//! The interface between the router and a sandbox provider.

use agentd_client::{Address, Token, v1::Sandbox};
use agentd_types::SessionRef;
use async_trait::async_trait;

use super::initial_files::InitialFiles;
use crate::error::Result;

/// Starts, finds and removes the sandboxes that sessions run in.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Returns the endpoint of a daemon that can run the session, and starts one if none is running.
    /// Concurrent calls, even from different processes, get the same daemon.
    async fn ensure(&self, request: &SandboxRequest) -> Result<Endpoint>;

    /// Returns the sandboxes that belong to the selected sessions, and starts nothing. Most commands
    /// call this, so it must be fast when there are none.
    async fn find(&self, selector: Selector<'_>) -> Vec<FoundSandbox>;

    /// Removes a part of what belongs to the session. It is not an error if that does not exist.
    async fn remove(&self, request: &SandboxRequest, scope: RemoveScope) -> Result<()>;
}

/// A session, and the sandbox that it needs.
#[derive(Clone)]
pub struct SandboxRequest {
    pub reference: SessionRef,
    /// The provider, preset and Environment. A session of the local daemon has none.
    pub sandbox: Option<Sandbox>,
    /// The files on this machine from which a new session's workspace is made.
    pub initial_files: Option<InitialFiles>,
}

impl SandboxRequest {
    /// A request for a session whose files are in the store.
    pub fn new(reference: SessionRef, sandbox: Option<Sandbox>) -> Self {
        Self { reference, sandbox, initial_files: None }
    }
}

/// Where a daemon listens, and the token that it accepts.
#[derive(Clone)]
pub struct Endpoint {
    pub address: Address,
    pub token: Token,
}

/// The sessions whose sandboxes are wanted.
#[derive(Clone, Copy)]
pub enum Selector<'a> {
    /// The session with this reference.
    Session(&'a SessionRef),
    /// Every session whose reference starts with this text.
    Prefix(&'a str),
}

/// A session that has a sandbox, or has files left from an earlier one.
pub struct FoundSandbox {
    pub reference: SessionRef,
    /// This is set while a daemon listens in the sandbox.
    pub endpoint: Option<Endpoint>,
}

/// What [`Provider::remove`] removes.
#[derive(Clone, Copy)]
pub enum RemoveScope {
    /// The sandbox, which is killed without saving anything. The session's files stay, because the
    /// local daemon needs them to destroy the session without waiting for its lease.
    Sandbox,
    /// The files that the provider keeps for the session between sandboxes.
    Files,
}
