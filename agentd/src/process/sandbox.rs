//! One sandbox, from the start of its supervisor to the sweep of its last process.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agentd_sandbox::protocol::{self, Setup, SetupReply};
use agentd_sandbox::{ConfinementReport, RefusedConnection, SandboxPlan};
use nix::sys::signal::Signal;
use tokio::net::unix::pipe;
use tokio::net::{TcpSocket, TcpStream, UnixDatagram, UnixStream};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::reaper::SupervisorProcess;
use super::spawner::{self, Spawner};
use super::supervisor::{self, Supervisor};
use super::{Error, ProcessExit, ProcessHandle, ProcessSpec, SpawnedProcess, Terminal, channel};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// Well above a host name and a sentence.
const MAX_REFUSAL_BYTES: usize = 4096;

/// A supervisor, a confined spawner and all that it starts. Dropping the last clone sweeps them.
#[derive(Clone, Debug)]
pub struct Sandbox(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    report: ConfinementReport,
    owner: Option<(u32, u32)>,
    next_tag: AtomicU64,
    refusals: UnixDatagram,
    supervisor: Supervisor,
    spawner: Spawner,
    sweep: CancellationToken,
    swept: CancellationToken,
}

/// Keeps a sandbox's processes stopped until it is dropped.
#[derive(Debug)]
pub struct FreezeGuard {
    mapped_writable: Vec<PathBuf>,
    _thaw: oneshot::Sender<()>,
}

/// The signs that a sandbox is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SandboxActivity {
    /// The CPU time that the agent and its live descendants have used, in steps of 10 ms.
    pub cpu: Duration,
    /// Whether the agent has a live child in its own process group.
    pub foreground_child: bool,
}

impl Sandbox {
    /// Returns once the confinement is in force. The plan's directories must exist.
    pub async fn start(plan: SandboxPlan) -> Result<Self, Error> {
        // In a task, so that a caller who gives up leaves no supervisor unreaped.
        tokio::spawn(Self::launch(plan)).await.map_err(Error::system("start the sandbox"))?
    }

    async fn launch(plan: SandboxPlan) -> Result<Self, Error> {
        let pair = || channel::pair().map_err(Error::system("make a socket"));
        let ((mut to_supervisor, supervisor_end), (to_spawner, spawner_end)) = (pair()?, pair()?);
        let (refusals, refusals_end) =
            UnixDatagram::pair().map_err(Error::system("make a socket"))?;
        let started = tokio::task::spawn_blocking(move || {
            Ok::<_, Error>((
                plan.prepare()?,
                SupervisorProcess::start(supervisor_end, spawner_end)?,
            ))
        });
        let (confinement, process) =
            started.await.map_err(Error::system("start the sandbox"))??;

        let owner = confinement.owner();
        let greeting = greet(&mut to_supervisor, Setup { confinement }, refusals_end);
        let report = match within(START_TIMEOUT, greeting).await {
            Ok(report) => report,
            Err(error) => {
                drop(to_supervisor);
                process.reap().await;
                return Err(error);
            }
        };

        let (supervisor, to_supervisor) = supervisor::connect(to_supervisor);
        let (spawner, to_spawner) = spawner::connect(to_spawner);
        let (sweep, swept) = (CancellationToken::new(), CancellationToken::new());
        let (asked, done) = (sweep.clone(), swept.clone().drop_guard());
        tokio::spawn(async move {
            supervise(process, to_supervisor, to_spawner, asked).await;
            drop(done);
        });
        let next_tag = AtomicU64::new(0);
        Ok(Self(Arc::new(Shared {
            report,
            owner,
            next_tag,
            refusals,
            supervisor,
            spawner,
            sweep,
            swept,
        })))
    }

    /// What the confinement enforces.
    pub fn report(&self) -> &ConfinementReport {
        &self.0.report
    }

    /// The next connection that the proxy refuses. With no proxy this never returns. Cancel-safe.
    /// The socket's buffer is the queue, and what does not fit is dropped.
    pub async fn next_refused_connection(&self) -> RefusedConnection {
        let mut body = vec![0; MAX_REFUSAL_BYTES];
        while let Ok(length) = self.0.refusals.recv(&mut body).await {
            if let Ok(refusal) = protocol::decode(&body[..length]) {
                return refusal;
            }
        }
        std::future::pending().await
    }

    /// Starts a process in a group of its own. In a frozen sandbox this waits for the thaw.
    pub async fn spawn(&self, command: ProcessSpec) -> Result<SpawnedProcess, Error> {
        if command.terminal.is_some() {
            return self.spawn_on_terminal(command).await;
        }
        let pipes = || -> io::Result<_> {
            let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
            let unblocked = |end: OwnedFd| rustix::io::ioctl_fionbio(&end, true).map(|()| end);
            let ours = (
                pipe::Sender::from_owned_fd_unchecked(unblocked(stdin.1.into())?)?,
                pipe::Receiver::from_owned_fd_unchecked(unblocked(stdout.0.into())?)?,
                pipe::Receiver::from_owned_fd_unchecked(unblocked(stderr.0.into())?)?,
            );
            let theirs: Vec<OwnedFd> = vec![stdin.0.into(), stdout.1.into(), stderr.1.into()];
            // Only its owner can open a pipe anew, as `> /dev/stderr` does.
            if let Some((uid, gid)) = self.0.owner {
                theirs.iter().try_for_each(|pipe| fchown(pipe, Some(uid), Some(gid)))?;
            }
            Ok((ours, theirs))
        };
        let ((stdin, stdout, stderr), theirs) = pipes().map_err(Error::system("make a pipe"))?;
        let process = self.start_process(command, theirs).await?;
        Ok(SpawnedProcess { stdin, stdout, stderr, terminal: None, process })
    }

    async fn spawn_on_terminal(&self, mut command: ProcessSpec) -> Result<SpawnedProcess, Error> {
        let failed = || Error::system::<io::Error>("open a terminal");
        // The command's own comes later, and so counts if it has one.
        command.env.insert(0, ("TERM".into(), "xterm-256color".into()));
        let (ours, theirs) = channel::pair().map_err(failed())?;
        let (_, stderr) = pipe::pipe().map_err(failed())?;
        let process = self.start_process(command, vec![theirs]).await?;
        let master = channel::receive_descriptor(ours).await;
        let (terminal, stdin, stdout) = master.and_then(Terminal::new).map_err(failed())?;
        Ok(SpawnedProcess { stdin, stdout, stderr, terminal: Some(terminal), process })
    }

    async fn start_process(
        &self,
        command: ProcessSpec,
        ends: Vec<OwnedFd>,
    ) -> Result<ProcessHandle, Error> {
        let tag = self.0.next_tag.fetch_add(1, Ordering::Relaxed);
        let (pid, exit) = self.0.spawner.spawn(command, tag, ends).await?;
        Ok(ProcessHandle { pid, tag, exit, supervisor: self.0.supervisor.clone() })
    }

    /// Connects to an address as the sandbox's processes see it.
    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = std::net::TcpStream::from(self.0.spawner.socket(address.is_ipv6()).await?);
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        TcpSocket::from_std_stream(socket).connect(address).await
    }

    /// The ids of its live processes, parents first.
    pub async fn processes(&self) -> Result<Vec<u32>, Error> {
        self.0.supervisor.processes().await
    }

    /// The user and group that its processes run as, if they are not the daemon's.
    pub fn owner(&self) -> Option<(u32, u32)> {
        self.0.owner
    }

    /// Stops every process. Freezes may overlap; the last to be dropped thaws.
    pub async fn freeze(&self) -> Result<FreezeGuard, Error> {
        let supervisor = self.0.supervisor.clone();
        let (caller, frozen) = oneshot::channel();
        // In a task, so that the thaw follows even if the caller gives up half-way.
        tokio::spawn(async move {
            let (thaw, dropped) = oneshot::channel();
            let outcome = supervisor.freeze().await;
            let is_frozen = outcome.is_ok();
            drop(
                caller
                    .send(outcome.map(|files| FreezeGuard { mapped_writable: files, _thaw: thaw })),
            );
            if is_frozen {
                let _ = dropped.await;
                // This fails only if the sandbox has ended, which leaves nothing to thaw.
                let _ = supervisor.thaw().await;
            }
        });
        frozen.await.map_err(|_| Error::Ended)?
    }

    /// The files that the processes have mapped shared and writable. They go on running.
    pub async fn mapped_writable(&self) -> Result<Vec<PathBuf>, Error> {
        self.0.supervisor.mapped_writable().await
    }

    /// Measures the sandbox in which `agent` runs.
    pub async fn activity(&self, agent: &ProcessHandle) -> Result<SandboxActivity, Error> {
        self.0.supervisor.activity(agent.pid()).await
    }

    /// Kills and reaps every process, frozen or not, and returns when none is left. Those that were
    /// running end with `SIGKILL`. Safe to repeat.
    pub async fn kill_all(&self) {
        self.0.sweep.cancel();
        self.0.swept.cancelled().await;
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.sweep.cancel();
    }
}

impl FreezeGuard {
    /// The files that the sandbox's processes have mapped shared and writable at present.
    pub fn mapped_writable(&self) -> &[PathBuf] {
        &self.mapped_writable
    }
}

async fn within(
    limit: Duration,
    greeting: impl Future<Output = Result<ConfinementReport, Error>>,
) -> Result<ConfinementReport, Error> {
    tokio::time::timeout(limit, greeting).await.unwrap_or_else(|_| {
        let reason = format!("it gave no answer in {} s", limit.as_secs());
        Err(Error::Supervisor { action: "start it", reason })
    })
}

async fn greet(
    supervisor: &mut UnixStream,
    setup: Setup,
    refusals: UnixDatagram,
) -> Result<ConfinementReport, Error> {
    let confine = async {
        channel::send(supervisor, &protocol::encode(&setup)?, &[refusals.as_fd()]).await?;
        channel::receive::<SetupReply>(supervisor).await
    };
    let reply = confine.await.map_err(Error::system("reach the supervisor"))?;
    reply.map_err(|failure| Error::Sandbox(failure.into()))
}

/// Runs a sandbox's connections until it is swept or breaks down. Processes learn of either only
/// when nothing is left of it.
async fn supervise(
    mut process: SupervisorProcess,
    supervisor: supervisor::Connection,
    mut spawner: spawner::Connection,
    sweep: CancellationToken,
) {
    let mut reports = Box::pin(spawner.run());
    let breakdown = tokio::select! {
        biased;
        () = sweep.cancelled() => None,
        Err(error) = &mut reports => Some(breakdown("spawner", &error)),
        Err(error) = supervisor.run() => Some(breakdown("supervisor", &error)),
        swept = process.exited() => {
            // A supervisor leaves of its own accord only when its spawner has.
            Some(format!("the sandbox's {} died", if swept { "spawner" } else { "supervisor" }))
        }
    };
    process.reap().await;
    if breakdown.is_none() {
        // What ended just before the sweep keeps its own status. The spawner is dead, so this ends.
        let _ = reports.as_mut().await;
    }
    drop(reports);
    spawner
        .close(&breakdown.map_or(ProcessExit::Signal(Signal::SIGKILL as i32), ProcessExit::Lost));
}

fn breakdown(part: &str, error: &io::Error) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => format!("the sandbox's {part} died"),
        _ => format!("the sandbox's {part} failed: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_start_that_is_late_names_the_supervisor_and_the_limit() {
        let error = within(Duration::ZERO, std::future::pending()).await.unwrap_err();
        let expected = "the sandbox's supervisor could not start it: it gave no answer in 0 s";
        assert_eq!(error.to_string(), expected);
    }
}
