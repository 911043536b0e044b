//! The socket through which a supervisor or a spawner talks to the daemon. Both processes sleep
//! until either the daemon sends a message or one of their own children changes state.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{children, protocol};

pub(crate) struct DaemonConnection {
    socket: UnixStream,
    sigchld: SignalFd,
}

/// What ended a [`DaemonConnection::wait`].
pub(crate) enum Readiness {
    /// The daemon has sent a message, or has closed the socket.
    Message,
    /// At least one child has ended, stopped or continued.
    ChildChanged,
}

impl DaemonConnection {
    /// Takes stdin as the socket. It also gives this process its name, and detaches it from its
    /// parent's terminal and signals.
    pub(crate) fn from_stdin(process_name: &CStr) -> io::Result<Self> {
        nix::unistd::setsid()?;
        // A service manager may send SIGTERM to every process of the service. This one must
        // survive it, so that the daemon has time to save its sessions.
        SigSet::all().thread_block()?;
        prctl::set_dumpable(false)?;
        prctl::set_name(process_name)?;
        children::reset_sigchld()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let sigchld = SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?;
        Ok(Self { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), sigchld })
    }

    /// Sleeps until the socket can be read or a child has changed state.
    pub(crate) fn wait(&self) -> io::Result<Readiness> {
        let mut sources =
            [PollFd::new(&self.socket, PollFlags::IN), PollFd::new(&self.sigchld, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        // The socket has priority, so that a stream of dying orphans cannot starve the daemon.
        if !sources[0].revents().is_empty() {
            return Ok(Readiness::Message);
        }
        self.sigchld.read_signal()?;
        Ok(Readiness::ChildChanged)
    }

    /// Reads a message and its descriptors, or returns `None` if the daemon has closed the socket.
    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        protocol::receive(&self.socket)
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        protocol::send(&self.socket, message, &[])
    }
}
