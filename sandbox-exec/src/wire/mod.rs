//! The messages that a daemon exchanges with a keeper and a spawner, which are the same build as it.
//!
//! Each travels on a Unix stream socket as a length and a body. Descriptors go with the first byte.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Confinement, Error, Report};

/// The arguments that make a program act as a keeper. Its stdin must be the keeper's socket,
/// and its stdout the spawner's.
pub const KEEPER_ARGUMENTS: [&str; 2] = [crate::SANDBOX_EXEC_ARGUMENT, "--keeper"];
/// The largest body. The kernel takes at most 6 MiB of arguments and variables.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The size of the length that precedes a body.
pub const HEADER_BYTES: usize = 4;
const MAX_DESCRIPTORS: usize = 3;

/// Each gets one [`KeeperReply`]. Closing the socket asks the keeper to sweep and exit.
#[derive(Debug, Serialize, Deserialize)]
pub enum KeeperRequest {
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
pub enum KeeperReply {
    Done,
    Frozen { mapped_writable: Vec<OsString> },
    Mapped(Vec<OsString>),
    Processes(Vec<u32>),
    Activity { cpu: Duration, foreground_child: bool },
    Failed(String),
}

/// The first message to a keeper. With it may go a datagram socket, on which the keeper then sends
/// the body of a [`Refusal`](crate::Refusal) for each that its proxy makes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub confinement: Confinement,
}

/// The answer to [`Setup`]: what holds for the spawner, or why there is none.
pub type SetupReply = Result<Report, StartFailure>;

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
    /// Answers the oldest unanswered [`Spawn`] with a process id, as the keeper sees it.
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

/// A message with its header, ready to be written.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame =
        postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(io::Error::other)?;
    let length = frame.len() - HEADER_BYTES;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::from_raw_os_error(libc::E2BIG));
    }
    frame[..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(frame)
}

/// The size of the body that follows `header`.
pub fn body_length(header: [u8; HEADER_BYTES]) -> io::Result<usize> {
    match u32::from_le_bytes(header) as usize {
        length @ ..=MAX_MESSAGE_BYTES => Ok(length),
        length => Err(io::Error::other(format!("a message of {length} bytes is too large"))),
    }
}

/// The message in a body.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

/// Writes the start of a frame with its descriptors, and returns how many bytes that was.
pub fn send_start(
    socket: impl AsFd,
    frame: &[u8],
    descriptors: &[BorrowedFd],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    Ok(rustix::net::sendmsg(socket, &[IoSlice::new(frame)], &mut control, SendFlags::NOSIGNAL)?)
}

/// Writes a message to a blocking socket.
pub fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let frame = encode(message)?;
    let sent = send_start(socket, &frame, descriptors)?;
    socket.write_all(&frame[sent..])
}

/// Reads a message from a blocking socket, or `None` if the other end has closed it.
pub fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut header = [0; HEADER_BYTES];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        let buffers = &mut [IoSliceMut::new(&mut header)];
        rustix::net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Ok(None);
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    socket.read_exact(&mut header[received.bytes..])?;
    let mut body = vec![0; body_length(header)?];
    socket.read_exact(&mut body)?;
    Ok(Some((decode(&body)?, descriptors)))
}
