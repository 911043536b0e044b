//! Asks a sandbox's keeper to signal, freeze and measure its processes.

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use agentd_sandbox::wire::{self, KeeperReply, KeeperRequest};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use super::{Activity, Error, channel};

const MAX_QUEUED_REQUESTS: usize = 16;
/// Well above the time after which a keeper gives up a freeze, its slowest task.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

type Call = (KeeperRequest, oneshot::Sender<KeeperReply>);

#[derive(Clone, Debug)]
pub(super) struct Keeper(mpsc::Sender<Call>);

/// The end of a [`Keeper`] that talks to the process.
pub(super) struct Connection {
    socket: UnixStream,
    calls: mpsc::Receiver<Call>,
}

pub(super) fn connect(socket: UnixStream) -> (Keeper, Connection) {
    let (sender, calls) = mpsc::channel(MAX_QUEUED_REQUESTS);
    (Keeper(sender), Connection { socket, calls })
}

impl Keeper {
    pub(super) async fn signal(&self, group: u32, signal: i32) -> Result<(), Error> {
        self.call("send a signal", KeeperRequest::Signal { group, signal }).await.map(drop)
    }

    /// Says whether the tree had any process.
    pub(super) async fn signal_tree(
        &self,
        tag: u64,
        group: Option<u32>,
        signal: i32,
    ) -> Result<bool, Error> {
        let request = KeeperRequest::SignalTree { tag, group, signal };
        Ok(!self.pids("send a signal", request).await?.is_empty())
    }

    pub(super) async fn processes(&self) -> Result<Vec<u32>, Error> {
        self.pids("list its processes", KeeperRequest::ListProcesses).await
    }

    async fn pids(&self, action: &'static str, request: KeeperRequest) -> Result<Vec<u32>, Error> {
        match self.call(action, request).await? {
            KeeperReply::Processes(pids) => Ok(pids),
            other => Err(unexpected(action, &other)),
        }
    }

    /// Returns the files that are mapped shared and writable.
    pub(super) async fn freeze(&self) -> Result<Vec<PathBuf>, Error> {
        match self.call("freeze it", KeeperRequest::Freeze).await? {
            KeeperReply::Frozen { mapped_writable } => {
                Ok(mapped_writable.into_iter().map(PathBuf::from).collect())
            }
            other => Err(unexpected("freeze it", &other)),
        }
    }

    pub(super) async fn mapped_writable(&self) -> Result<Vec<PathBuf>, Error> {
        match self.call("list its mapped files", KeeperRequest::ListMapped).await? {
            KeeperReply::Mapped(files) => Ok(files.into_iter().map(PathBuf::from).collect()),
            other => Err(unexpected("list its mapped files", &other)),
        }
    }

    pub(super) async fn thaw(&self) -> Result<(), Error> {
        self.call("thaw it", KeeperRequest::Thaw).await.map(drop)
    }

    pub(super) async fn activity(&self, agent: u32) -> Result<Activity, Error> {
        match self.call("measure it", KeeperRequest::Activity { agent }).await? {
            KeeperReply::Activity { cpu, foreground_child } => {
                Ok(Activity { cpu, foreground_child })
            }
            other => Err(unexpected("measure it", &other)),
        }
    }

    async fn call(
        &self,
        action: &'static str,
        request: KeeperRequest,
    ) -> Result<KeeperReply, Error> {
        let (sender, reply) = oneshot::channel();
        self.0.send((request, sender)).await.map_err(|_| Error::Ended)?;
        match reply.await.map_err(|_| Error::Ended)? {
            KeeperReply::Failed(reason) => Err(Error::Keeper { action, reason }),
            reply => Ok(reply),
        }
    }
}

fn unexpected(action: &'static str, reply: &KeeperReply) -> Error {
    Error::Keeper { action, reason: format!("it answered {reply:?}") }
}

impl Connection {
    /// Carries calls until the keeper fails. Dropping this closes the socket, which makes it sweep.
    pub(super) async fn run(mut self) -> io::Result<Infallible> {
        while let Some((request, caller)) = self.calls.recv().await {
            channel::send(&self.socket, &wire::encode(&request)?, &[]).await?;
            let reply = tokio::time::timeout(REPLY_TIMEOUT, channel::receive(&mut self.socket));
            // A caller that has gone away needs no reply.
            let _ = caller.send(reply.await??);
        }
        std::future::pending().await
    }
}
