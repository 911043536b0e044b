//! The messages that a daemon exchanges with a supervisor and a spawner, which are the same build as it.

mod frame;

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::frame::{
    HEADER_BYTES, MAX_MESSAGE_BYTES, body_length, decode, encode, receive, send, send_start,
};
use crate::{Confinement, ConfinementReport, Error};

/// The arguments that make a program act as a supervisor. Its stdin must be the supervisor's socket,
/// and its stdout the spawner's.
pub const SUPERVISOR_ARGUMENTS: [&str; 2] = [crate::SANDBOX_EXEC_ARGUMENT, "--supervisor"];

/// Each gets one [`SupervisorReply`]. Closing the socket asks the supervisor to sweep and exit.
#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorRequest {
    /// Signal the members of a process group that belong to the sandbox.
    Signal {
        group: u32,
        signal: i32,
    },
    /// Signal the processes that have a tag or are in a group, and all below them. Signal 0 only
    /// counts them.
    SignalTree {
        tag: u64,
        group: Option<u32>,
        signal: i32,
    },
    /// List the processes, parents first, without the spawner.
    ListProcesses,
    /// Stop every process, until each successful freeze has had its thaw.
    Freeze,
    Thaw,
    /// List the files that are mapped shared and writable, and stop nothing.
    ListMapped,
    Activity {
        agent: u32,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorReply {
    Done,
    Frozen { mapped_writable: Vec<OsString> },
    Mapped(Vec<OsString>),
    Processes(Vec<u32>),
    Activity { cpu: Duration, foreground_child: bool },
    Failed(String),
}

/// The first message to a supervisor. With it may go a datagram socket, on which the supervisor then sends
/// the body of a [`RefusedConnection`](crate::RefusedConnection) for each that its proxy makes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub confinement: Confinement,
}

/// The answer to [`Setup`]: what holds for the spawner, or why there is none.
pub type SetupReply = Result<ConfinementReport, StartFailure>;

/// Why a process could not be confined. It converts to an [`Error`].
#[derive(Debug, Serialize, Deserialize)]
pub enum StartFailure {
    NoNamespaces(String),
    HostsNeedNamespaces(String),
    Mechanism { name: String, reason: String },
    User { user: String, errno: i32 },
    Closed { user: String, path: OsString },
    Unwritable { user: String, path: OsString },
    System { errno: i32 },
}

impl StartFailure {
    pub(crate) fn of<E: ToString>(mechanism: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::Mechanism { name: mechanism.into(), reason: error.to_string() }
    }

    pub(crate) fn system(error: impl Into<io::Error>) -> Self {
        Self::System { errno: error.into().raw_os_error().unwrap_or(libc::EIO) }
    }
}

/// What a spawner can be asked for.
#[derive(Debug, Serialize, Deserialize)]
pub enum SpawnerRequest {
    Spawn(Spawn),
    /// A TCP socket in the sandbox's network. With it goes a socket, which gets an [`Opened`].
    Socket {
        is_ipv6: bool,
    },
}

/// Carries a descriptor that a spawner opened, or else an errno.
pub type Opened = Result<(), i32>;

/// Asks a spawner for a process. Its stdin, stdout and stderr go with the message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// Marks the process and all that it starts.
    pub tag: u64,
    /// The columns and rows of a new terminal to run it on. In place of the streams goes one socket,
    /// which gets the terminal's master in an [`Opened`].
    pub terminal: Option<(u16, u16)>,
}

/// A spawner shares its sandbox with the agent, so none of this can be trusted.
#[derive(Debug, Serialize, Deserialize)]
pub enum SpawnerEvent {
    /// Answers the oldest unanswered [`Spawn`] with a process id, as the supervisor sees it.
    Spawned(Result<u32, SpawnFailure>),
    Exited {
        pid: u32,
        code: i32,
    },
    Killed {
        pid: u32,
        signal: i32,
    },
}

/// The step of a [`Spawn`] that failed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum SpawnFailure {
    Directory {
        errno: i32,
    },
    NotFound,
    /// An argument or a variable holds a NUL byte.
    Nul,
    Terminal {
        errno: i32,
    },
    Exec {
        errno: i32,
    },
}

impl SpawnFailure {
    /// The error to show for a failure to start `program` in `cwd`.
    pub fn explain(self, program: std::path::PathBuf, cwd: std::path::PathBuf) -> Error {
        match self {
            Self::Directory { errno } => {
                let cause = io::Error::from_raw_os_error(errno);
                Error::Path { role: "the working directory", path: cwd, cause }
            }
            Self::Terminal { errno } => Error::System {
                action: "open a terminal",
                cause: io::Error::from_raw_os_error(errno),
            },
            Self::NotFound => Error::ProgramNotFound(program),
            Self::Nul => {
                let cause = io::Error::other("an argument or a variable holds a NUL byte");
                Error::Exec { program, cause }
            }
            Self::Exec { errno } => {
                Error::Exec { program, cause: io::Error::from_raw_os_error(errno) }
            }
        }
    }
}
