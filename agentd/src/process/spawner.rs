//! Asks a sandbox's spawner for processes, and follows its reports of how they end.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use agentd_sandbox::protocol::{self, Spawn, SpawnFailure, SpawnerEvent, SpawnerRequest};
use tokio::io::{AsyncRead, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};

use super::{Error, ProcessExit, ProcessSpec, channel};

const MAX_QUEUED_SPAWNS: usize = 16;

/// A process's id, and where its exit will appear.
type Started = (u32, watch::Receiver<Option<ProcessExit>>);
type Caller = oneshot::Sender<Result<Started, SpawnFailure>>;
type Running = HashMap<u32, watch::Sender<Option<ProcessExit>>>;

struct Request {
    frame: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    /// Only a spawn is answered.
    caller: Option<Caller>,
}

#[derive(Debug)]
pub(super) struct Spawner(mpsc::Sender<Request>);

/// The end of a [`Spawner`] that talks to the process.
pub(super) struct Connection {
    socket: UnixStream,
    requests: mpsc::Receiver<Request>,
    running: Running,
}

pub(super) fn connect(socket: UnixStream) -> (Spawner, Connection) {
    let (sender, requests) = mpsc::channel(MAX_QUEUED_SPAWNS);
    (Spawner(sender), Connection { socket, requests, running: Running::new() })
}

impl Spawner {
    pub(super) async fn spawn(
        &self,
        ProcessSpec { program, args, env, cwd, terminal }: ProcessSpec,
        tag: u64,
        descriptors: Vec<OwnedFd>,
    ) -> Result<Started, Error> {
        let spawn = Spawn {
            program: program.clone().into(),
            args,
            env,
            cwd: cwd.clone().into(),
            tag,
            terminal: terminal.map(|size| (size.columns, size.rows)),
        };
        let frame = protocol::encode(&SpawnerRequest::Spawn(spawn))
            .map_err(|cause| agentd_sandbox::Error::Exec { program: program.clone(), cause })?;
        let (caller, reply) = oneshot::channel();
        let request = Request { frame, descriptors, caller: Some(caller) };
        self.0.send(request).await.map_err(|_| Error::Ended)?;
        let started = reply.await.map_err(|_| Error::Ended)?;
        Ok(started.map_err(|failure| failure.explain(program, cwd))?)
    }

    /// A TCP socket in the sandbox's network.
    pub(super) async fn socket(&self, is_ipv6: bool) -> io::Result<OwnedFd> {
        let (ours, theirs) = channel::pair()?;
        let frame = protocol::encode(&SpawnerRequest::Socket { is_ipv6 })?;
        let request = Request { frame, descriptors: vec![theirs], caller: None };
        self.0.send(request).await.map_err(|_| io::Error::other(Error::Ended))?;
        channel::receive_descriptor(ours).await
    }
}

impl Connection {
    /// Carries requests and reports until the spawner closes its socket or talks nonsense.
    pub(super) async fn run(&mut self) -> io::Result<Infallible> {
        let (reader, writer) = self.socket.split();
        let (asked, callers) = mpsc::channel(MAX_QUEUED_SPAWNS);
        let write = async {
            while let Some(Request { frame, descriptors, caller }) = self.requests.recv().await {
                if let Some(caller) = caller
                    && asked.send(caller).await.is_err()
                {
                    break;
                }
                let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
                if channel::send(writer.as_ref(), &frame, &descriptors).await.is_err() {
                    break;
                }
            }
            // Exits that were reported before the spawner went are still to be read.
            std::future::pending().await
        };
        tokio::select! {
            never = write => never,
            failure = read(BufReader::new(reader), callers, &mut self.running) => failure,
        }
    }

    /// Gives `exit` to every process whose own was never reported.
    pub(super) fn close(self, exit: &ProcessExit) {
        for process in self.running.into_values() {
            process.send_replace(Some(exit.clone()));
        }
    }
}

async fn read(
    mut socket: impl AsyncRead + Unpin,
    mut callers: mpsc::Receiver<Caller>,
    running: &mut Running,
) -> io::Result<Infallible> {
    loop {
        let (pid, exit) = match channel::receive(&mut socket).await? {
            SpawnerEvent::Exited { pid, code } => (pid, ProcessExit::Code(code)),
            SpawnerEvent::Killed { pid, signal } => (pid, ProcessExit::Signal(signal)),
            SpawnerEvent::Spawned(outcome) => {
                let caller =
                    callers.try_recv().map_err(|_| io::Error::other("it answered twice"))?;
                // If the caller has gone away, the process runs on until the sweep.
                let _ = caller.send(outcome.map(|pid| {
                    let (sender, exit) = watch::channel(None);
                    running.insert(pid, sender);
                    (pid, exit)
                }));
                continue;
            }
        };
        if let Some(process) = running.remove(&pid) {
            process.send_replace(Some(exit));
        }
    }
}
