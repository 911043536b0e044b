//! Asks a sandbox's supervisor to signal, freeze and measure its processes.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use agentd_sandbox::protocol::{self, SupervisorReply, SupervisorRequest};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use super::{Error, SandboxActivity, channel};

const MAX_QUEUED_REQUESTS: usize = 16;
/// Well above the time after which a supervisor gives up a freeze, its slowest task.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

type Call = (SupervisorRequest, oneshot::Sender<SupervisorReply>);

#[derive(Clone, Debug)]
pub(super) struct Supervisor(mpsc::Sender<Call>);

/// The end of a [`Supervisor`] that talks to the process.
pub(super) struct Connection {
    socket: UnixStream,
    calls: mpsc::Receiver<Call>,
}

pub(super) fn connect(socket: UnixStream) -> (Supervisor, Connection) {
    let (sender, calls) = mpsc::channel(MAX_QUEUED_REQUESTS);
    (Supervisor(sender), Connection { socket, calls })
}

impl Supervisor {
    pub(super) async fn signal(&self, group: u32, signal: i32) -> Result<(), Error> {
        self.call("send a signal", SupervisorRequest::Signal { group, signal }).await.map(drop)
    }

    /// Says whether the tree had any process.
    pub(super) async fn signal_tree(
        &self,
        tag: u64,
        group: Option<u32>,
        signal: i32,
    ) -> Result<bool, Error> {
        let request = SupervisorRequest::SignalTree { tag, group, signal };
        Ok(!self.pids("send a signal", request).await?.is_empty())
    }

    pub(super) async fn processes(&self) -> Result<Vec<u32>, Error> {
        self.pids("list its processes", SupervisorRequest::ListProcesses).await
    }

    async fn pids(
        &self,
        action: &'static str,
        request: SupervisorRequest,
    ) -> Result<Vec<u32>, Error> {
        match self.call(action, request).await? {
            SupervisorReply::Processes(pids) => Ok(pids),
            other => Err(unexpected(action, &other)),
        }
    }

    /// Returns the files that are mapped shared and writable.
    pub(super) async fn freeze(&self) -> Result<Vec<PathBuf>, Error> {
        match self.call("freeze it", SupervisorRequest::Freeze).await? {
            SupervisorReply::Frozen { mapped_writable } => {
                Ok(mapped_writable.into_iter().map(PathBuf::from).collect())
            }
            other => Err(unexpected("freeze it", &other)),
        }
    }

    pub(super) async fn mapped_writable(&self) -> Result<Vec<PathBuf>, Error> {
        match self.call("list its mapped files", SupervisorRequest::ListMapped).await? {
            SupervisorReply::Mapped(files) => Ok(files.into_iter().map(PathBuf::from).collect()),
            other => Err(unexpected("list its mapped files", &other)),
        }
    }

    pub(super) async fn thaw(&self) -> Result<(), Error> {
        self.call("thaw it", SupervisorRequest::Thaw).await.map(drop)
    }

    pub(super) async fn activity(&self, agent: u32) -> Result<SandboxActivity, Error> {
        match self.call("measure it", SupervisorRequest::Activity { agent }).await? {
            SupervisorReply::Activity { cpu, foreground_child } => {
                Ok(SandboxActivity { cpu, foreground_child })
            }
            other => Err(unexpected("measure it", &other)),
        }
    }

    async fn call(
        &self,
        action: &'static str,
        request: SupervisorRequest,
    ) -> Result<SupervisorReply, Error> {
        let (sender, reply) = oneshot::channel();
        self.0.send((request, sender)).await.map_err(|_| Error::Ended)?;
        match reply.await.map_err(|_| Error::Ended)? {
            SupervisorReply::Failed(reason) => Err(Error::Supervisor { action, reason }),
            reply => Ok(reply),
        }
    }
}

fn unexpected(action: &'static str, reply: &SupervisorReply) -> Error {
    Error::Supervisor { action, reason: format!("it answered {reply:?}") }
}

impl Connection {
    /// Carries calls until the supervisor fails. Dropping this closes the socket, which makes it sweep.
    pub(super) async fn run(mut self) -> io::Result<Infallible> {
        while let Some((request, caller)) = self.calls.recv().await {
            channel::send(&self.socket, &protocol::encode(&request)?, &[]).await?;
            let reply = tokio::time::timeout(REPLY_TIMEOUT, channel::receive(&mut self.socket));
            // A caller that has gone away needs no reply.
            let _ = caller.send(reply.await??);
        }
        std::future::pending().await
    }
}
