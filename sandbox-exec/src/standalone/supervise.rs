//! Runs one child in the foreground: forwards signals to it, and sweeps what it leaves behind.

use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, fork};
use rustix::process::WaitOptions;

use crate::keeper::sweep;
use crate::link::{changed_children, keep_exit_statuses};

const FORWARDED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Forks, and runs `exec` in the child, where it returns only with a status to fail with. Returns
/// the child's status as a shell would. The process must have a single thread.
pub(super) fn run(exec: impl FnOnce() -> u8) -> nix::Result<u8> {
    // A shell that replaced itself with this program may have left it children of its own.
    let inherited = sweep::children();
    prctl::set_child_subreaper(true)?;
    keep_exit_statuses()?;
    let watched: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
    let former_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;

    // SAFETY: the process has one thread, so the child can do all that its parent could.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        let prepared = prctl::set_pdeathsig(Signal::SIGKILL).and(former_mask.thread_set_mask());
        std::process::exit(prepared.map_or(1, |()| exec().into()));
    };
    let status = wait_for(child, &watched);
    sweep::all_but(&inherited);
    status
}

fn wait_for(child: Pid, watched: &SigSet) -> nix::Result<u8> {
    let signals = SignalFd::with_flags(watched, SfdFlags::SFD_CLOEXEC)?;
    loop {
        let Some(received) = signals.read_signal()? else { continue };
        match Signal::try_from(received.ssi_signo.cast_signed())? {
            Signal::SIGCHLD => {}
            // The terminal sends these to the whole group, so the child has had its own.
            Signal::SIGINT | Signal::SIGQUIT if received.ssi_code == libc::SI_KERNEL => {}
            // The child is not reaped yet, so the id is still its own.
            signal => kill(child, signal)?,
        }
        let mut ended = changed_children(WaitOptions::empty());
        if let Some((_, status)) = ended.find(|(pid, _)| pid.cast_signed() == child.as_raw()) {
            let killed = status.terminating_signal().map(|signal| 128 + signal);
            return Ok(status.exit_status().or(killed).unwrap_or(1) as u8);
        }
    }
}
