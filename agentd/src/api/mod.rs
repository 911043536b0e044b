//! The gRPC services. Each call is validated, converted and handed to `session`.

mod agents;
mod checkpoints;
mod creation;
mod daemon;
mod exec;
mod files;
mod git;
mod inbound;
mod observation;
mod outbound;
mod sessions;

use std::sync::Arc;

use agentd_proto::{
    MAX_MESSAGE_BYTES,
    v1::{
        agent_service_server::AgentServiceServer,
        checkpoint_service_server::CheckpointServiceServer,
        daemon_service_server::DaemonServiceServer, exec_service_server::ExecServiceServer,
        file_service_server::FileServiceServer, git_service_server::GitServiceServer,
        session_service_server::SessionServiceServer,
    },
};
use agentd_transport::{Access, ActiveClients as Presence};

pub use self::daemon::metrics_text;
use crate::session::Registry;

type Reply<T> = Result<tonic::Response<T>, tonic::Status>;

#[derive(Clone)]
pub struct Api {
    registry: Registry,
    presence: Presence,
    addresses: Arc<[String]>,
    store: Arc<str>,
}

impl Api {
    pub fn new(
        registry: Registry,
        presence: Presence,
        addresses: Vec<String>,
        store: String,
    ) -> Self {
        Self { registry, presence, addresses: addresses.into(), store: store.into() }
    }

    pub fn sessions(&self) -> SessionServiceServer<Self> {
        SessionServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn checkpoints(&self) -> CheckpointServiceServer<Self> {
        CheckpointServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn exec(&self) -> ExecServiceServer<Self> {
        ExecServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn files(&self) -> FileServiceServer<Self> {
        FileServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn agents(&self) -> AgentServiceServer<Self> {
        AgentServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn git(&self) -> GitServiceServer<Self> {
        GitServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn daemon(&self) -> DaemonServiceServer<Self> {
        DaemonServiceServer::new(self.clone())
    }
}
