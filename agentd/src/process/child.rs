//! A process in a sandbox: what to start, its streams, and how it ended.

use std::{ffi::OsString, path::PathBuf};

use agentd_types::TerminalSize;
use tokio::{net::unix::pipe, sync::watch};

use super::{Error, Terminal, supervisor::Supervisor};

/// How often to kill a tree whose processes go on forking.
const MAX_KILL_ROUNDS: usize = 1000;

/// What to start. It has no `Debug`, because its variables may be secrets.
#[derive(Clone)]
pub struct ProcessSpec {
    /// A path, or a name to find in the `PATH` of `env`.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// The whole environment. Of two variables with one name, the last counts.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    /// Runs it on a new terminal of this size.
    pub terminal: Option<TerminalSize>,
}

/// A process that has just started, with the other ends of its standard streams. They are pipes
/// because `/dev/stdout` cannot be opened on a socket.
#[derive(Debug)]
pub struct SpawnedProcess {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// With a terminal, all output comes on `stdout`.
    pub terminal: Option<Terminal>,
    pub process: ProcessHandle,
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProcessExit {
    Code(i32),
    Signal(i32),
    /// Its sandbox broke down for this reason, and everything in it was killed.
    Lost(String),
}

impl ProcessExit {
    /// The status as a shell gives it, and the signal or 0.
    pub fn status(&self) -> (i32, i32) {
        match *self {
            Self::Code(code) => (code, 0),
            Self::Signal(signal) => (128 + signal, signal),
            Self::Lost(_) => Self::Signal(nix::libc::SIGKILL).status(),
        }
    }
}

/// The leader of a process group in a sandbox.
#[derive(Clone, Debug)]
pub struct ProcessHandle {
    pub(super) pid: u32,
    pub(super) tag: u64,
    pub(super) exit: watch::Receiver<Option<ProcessExit>>,
    pub(super) supervisor: Supervisor,
}

impl ProcessHandle {
    /// Its id, as the daemon sees it.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Signals its process group, as a terminal would. Does nothing once it has ended.
    pub async fn signal(&self, signal: i32) -> Result<(), Error> {
        if self.exit.borrow().is_some() {
            return Ok(());
        }
        self.supervisor.signal(self.pid, signal).await
    }

    /// Signals it and all that it started, whatever their group or parent is by now, and says whether
    /// there was any. Signal 0 only asks. With `SIGKILL` it returns when none is left.
    pub async fn signal_tree(&self, signal: i32) -> Result<bool, Error> {
        let round = || {
            let group = self.exit.borrow().is_none().then_some(self.pid);
            self.supervisor.signal_tree(self.tag, group, signal)
        };
        let found = round().await?;
        if found && signal == nix::libc::SIGKILL {
            for _ in 0..MAX_KILL_ROUNDS {
                if !round().await? {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Waits for it to end, whoever still holds its streams. Cancel-safe.
    pub async fn wait(&self) -> ProcessExit {
        let mut exit = self.exit.clone();
        let ended = exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        ended.unwrap_or_else(|| ProcessExit::Lost("the sandbox ended without reporting it".into()))
    }
}
