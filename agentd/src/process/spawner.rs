//! Asks a sandbox's spawner to start processes, and follows its reports of how they end.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    os::fd::{AsFd, OwnedFd},
};

use agentd_sandbox::protocol::{self, SpawnFailure, SpawnRequest, SpawnerEvent, SpawnerRequest};
use tokio::{
    io::{AsyncRead, BufReader},
    net::UnixStream,
    sync::{mpsc, oneshot, watch},
};

use super::{Error, ProcessExit, ProcessSpec, socket};

const MAX_QUEUED_REQUESTS: usize = 16;

pub(super) struct StartedProcess {
    pub(super) pid: u32,
    /// This holds `None` until the process ends.
    pub(super) exit: watch::Receiver<Option<ProcessExit>>,
}

type SpawnReplySender = oneshot::Sender<Result<StartedProcess, SpawnFailure>>;
/// Where to publish the exit of each running process, by its id.
type ExitSenders = HashMap<u32, watch::Sender<Option<ProcessExit>>>;

struct QueuedRequest {
    /// An encoded [`SpawnerRequest`].
    frame: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    /// Only a spawn has this. A request for a socket is answered on the descriptor that it sends.
    reply: Option<SpawnReplySender>,
}

/// Queues requests for a [`SpawnerConnection`].
#[derive(Debug)]
pub(super) struct SpawnerClient {
    requests: mpsc::Sender<QueuedRequest>,
}

/// Owns the spawner's socket. It sends the queued requests, and reads the spawner's events.
pub(super) struct SpawnerConnection {
    socket: UnixStream,
    requests: mpsc::Receiver<QueuedRequest>,
    running: ExitSenders,
}

pub(super) fn connect(socket: UnixStream) -> (SpawnerClient, SpawnerConnection) {
    let (sender, receiver) = mpsc::channel(MAX_QUEUED_REQUESTS);
    let connection = SpawnerConnection { socket, requests: receiver, running: ExitSenders::new() };
    (SpawnerClient { requests: sender }, connection)
}

impl SpawnerClient {
    /// `descriptors` are the three standard streams, or the socket on which to receive a terminal.
    pub(super) async fn spawn(
        &self,
        spec: ProcessSpec,
        spawn_id: u64,
        descriptors: Vec<OwnedFd>,
    ) -> Result<StartedProcess, Error> {
        let ProcessSpec { program, args, env, cwd, terminal } = spec;
        let request = SpawnerRequest::Spawn(SpawnRequest {
            program: program.clone().into(),
            args,
            env,
            cwd: cwd.clone().into(),
            spawn_id,
            terminal,
        });
        let frame = protocol::encode(&request)
            .map_err(|cause| agentd_sandbox::Error::Exec { program: program.clone(), cause })?;
        let (sender, reply) = oneshot::channel();
        let queued = QueuedRequest { frame, descriptors, reply: Some(sender) };
        self.requests.send(queued).await.map_err(|_| Error::Ended)?;
        let started = reply.await.map_err(|_| Error::Ended)?;
        Ok(started.map_err(|failure| failure.into_error(program, cwd))?)
    }

    /// Opens a TCP socket in the sandbox's network.
    pub(super) async fn open_socket(&self, is_ipv6: bool) -> io::Result<OwnedFd> {
        let (daemon_end, spawner_end) = socket::pair()?;
        let frame = protocol::encode(&SpawnerRequest::OpenSocket { is_ipv6 })?;
        let queued = QueuedRequest { frame, descriptors: vec![spawner_end], reply: None };
        self.requests.send(queued).await.map_err(|_| io::Error::other(Error::Ended))?;
        socket::receive_descriptor(daemon_end).await
    }
}

impl SpawnerConnection {
    /// Runs until the spawner closes its socket or breaks the protocol.
    pub(super) async fn run(&mut self) -> io::Result<Infallible> {
        let (reader, writer) = self.socket.split();
        // The spawner answers spawns in order, so this queue matches each answer to its caller.
        let (add_unanswered, unanswered) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let send_requests = async {
            while let Some(QueuedRequest { frame, descriptors, reply }) = self.requests.recv().await
            {
                if let Some(reply) = reply
                    && add_unanswered.send(reply).await.is_err()
                {
                    break;
                }
                let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
                if socket::send(writer.as_ref(), &frame, &descriptors).await.is_err() {
                    break;
                }
            }
            // The reader decides when to stop. It may still have exits to read that the spawner
            // reported before it died.
            std::future::pending().await
        };
        tokio::select! {
            never = send_requests => never,
            failure = read_events(BufReader::new(reader), unanswered, &mut self.running) => failure,
        }
    }

    /// Publishes `exit` for every process whose real exit the spawner never reported.
    pub(super) fn close(self, exit: &ProcessExit) {
        for sender in self.running.into_values() {
            sender.send_replace(Some(exit.clone()));
        }
    }
}

async fn read_events(
    mut reader: impl AsyncRead + Unpin,
    mut unanswered: mpsc::Receiver<SpawnReplySender>,
    running: &mut ExitSenders,
) -> io::Result<Infallible> {
    loop {
        match socket::receive(&mut reader).await? {
            SpawnerEvent::Spawned(outcome) => {
                let reply =
                    unanswered.try_recv().map_err(|_| io::Error::other("it answered twice"))?;
                let started = outcome.map(|pid| {
                    let (sender, exit) = watch::channel(None);
                    running.insert(pid, sender);
                    StartedProcess { pid, exit }
                });
                // If the caller was cancelled, the process keeps running until the sandbox ends.
                let _ = reply.send(started);
            }
            SpawnerEvent::Exited { pid, code } => {
                publish_exit(running, pid, ProcessExit::Code(code))
            }
            SpawnerEvent::Killed { pid, signal } => {
                publish_exit(running, pid, ProcessExit::Signal(signal));
            }
        }
    }
}

fn publish_exit(running: &mut ExitSenders, pid: u32, exit: ProcessExit) {
    if let Some(sender) = running.remove(&pid) {
        sender.send_replace(Some(exit));
    }
}
