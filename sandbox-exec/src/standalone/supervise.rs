//! Runs one child in the foreground: forwards signals to it, and sweeps what it leaves behind.

use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, Pid, fork};
use rustix::process::WaitOptions;

use super::output::say;
use crate::confine::launch::{Inside, launch};
use crate::link::{changed_children, keep_exit_statuses};
use crate::supervisor::kill_all;
use crate::{Confinement, Error, RefusedConnection};

const FORWARDED: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Runs `exec` in a confined child, where it returns only with a status to exit with. Returns the
/// child's status as a shell would. The process must have a single thread.
pub(super) fn run(
    mut confinement: Confinement,
    mut exec: impl FnMut(&Inside) -> u8,
) -> Result<u8, Error> {
    // A shell that replaced itself with this program may have left it children of its own.
    let inherited = kill_all::children();
    let watched: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
    let former_mask = prctl::set_child_subreaper(true)
        .and_then(|()| keep_exit_statuses())
        .and_then(|()| watched.thread_swap_mask(SigmaskHow::SIG_BLOCK))
        .map_err(Error::system("prepare to run the command"))?;

    confinement.foreground = true;
    let child = launch(&mut confinement, print_refusal, |inside| {
        let mut exec = || former_mask.thread_set_mask().map(|()| exec(&inside));
        let is_first = inside.confinement.namespaces.is_ok();
        let status = if is_first { init(exec, &watched) } else { exec() };
        status.unwrap_or_else(|errno| {
            say(&format!("cannot start the command: {errno}"));
            1
        })
    })?;
    let status = wait_for(child, &watched);
    kill_all::all_but(&inherited);
    status.map_err(Error::system("wait for the command"))
}

/// The first process of a PID namespace ignores most signals and inherits every orphan, so the
/// command must not be it. When it exits, the kernel kills the rest.
fn init(exec: impl FnOnce() -> nix::Result<u8>, watched: &SigSet) -> nix::Result<u8> {
    // SAFETY: the process has one thread, so the child can do all that its parent could.
    match unsafe { fork() }? {
        ForkResult::Child => exec(),
        ForkResult::Parent { child } => wait_for(child, watched),
    }
}

fn print_refusal(refusal: RefusedConnection) {
    say(&refusal.to_string());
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
