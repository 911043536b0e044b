//! Collects the exit statuses of this process's children.

use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::process::{WaitOptions, WaitStatus};

/// A child that has ended or stopped.
pub(crate) struct ChildStatus {
    pub(crate) pid: u32,
    pub(crate) status: WaitStatus,
}

/// Restores the default handling of `SIGCHLD`. A process can inherit `SIG_IGN` for that signal, and
/// the kernel then discards its children's exit statuses.
pub(crate) fn reset_sigchld() -> nix::Result<()> {
    // SAFETY: the default disposition runs no handler.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}

/// Reaps the children that have already ended, and does not wait for the others.
pub(crate) fn reap(options: WaitOptions) -> impl Iterator<Item = ChildStatus> {
    std::iter::from_fn(move || rustix::process::wait(options | WaitOptions::NOHANG).ok()?)
        .map(|(pid, status)| ChildStatus { pid: pid.as_raw_pid().unsigned_abs(), status })
}
