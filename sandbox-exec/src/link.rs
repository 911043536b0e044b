//! What a supervisor and a spawner both wait on: the daemon's socket, and their own children.

use std::ffi::CStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, WaitStatus};

pub(crate) struct Link {
    pub(crate) socket: UnixStream,
    children: SignalFd,
}

pub(crate) enum Wake {
    Message,
    Children,
}

impl Link {
    /// Cuts this process off from its parent's terminal and signals, and takes stdin as the socket.
    pub(crate) fn establish(name: &CStr) -> io::Result<Self> {
        nix::unistd::setsid()?;
        // A TERM for a whole service must leave the daemon the time to save its sessions.
        SigSet::all().thread_block()?;
        prctl::set_dumpable(false)?;
        prctl::set_name(name)?;
        keep_exit_statuses()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), flags)?;
        Ok(Self { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), children })
    }

    /// Sleeps until the socket can be read or a child has changed state.
    pub(crate) fn wait(&self) -> io::Result<Wake> {
        let mut sources =
            [PollFd::new(&self.children, PollFlags::IN), PollFd::new(&self.socket, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        // The socket goes first, so that a stream of dying orphans cannot starve the daemon.
        if !sources[1].revents().is_empty() {
            return Ok(Wake::Message);
        }
        self.children.read_signal()?;
        Ok(Wake::Children)
    }
}

/// Undoes an inherited `SIG_IGN` for `SIGCHLD`, under which the kernel discards exit statuses.
pub(crate) fn keep_exit_statuses() -> nix::Result<()> {
    // SAFETY: the default disposition runs no handler.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}

/// Reaps the children that have ended, without waiting for any.
pub(crate) fn changed_children(options: WaitOptions) -> impl Iterator<Item = (u32, WaitStatus)> {
    std::iter::from_fn(move || rustix::process::wait(options | WaitOptions::NOHANG).ok()?)
        .map(|(pid, status)| (pid.as_raw_pid().unsigned_abs(), status))
}
