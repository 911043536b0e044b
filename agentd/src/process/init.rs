//! What the daemon does to its own process at the start. As PID 1 it forks a minimal init, because
//! reaping in the daemon itself would take the exit statuses of its own children from it.

#![allow(unsafe_code, reason = "fork, close_range and mallopt have no safe form")]

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, signal};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{ForkResult, Pid, fork};
use rustix::process::{WaitOptions, wait};

use super::Error;

/// As PID 1, forks and returns in the child alone; the parent reaps orphans, forwards signals and
/// exits with the child's status. Call it before any thread is started.
pub fn fork_if_pid_one() -> Result<(), Error> {
    if std::process::id() != 1 {
        return Ok(());
    }
    fork_init().map_err(Error::system("run an init process"))
}

fn fork_init() -> nix::Result<()> {
    // SAFETY: the default disposition runs no handler. An ignored SIGCHLD would discard statuses.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let former_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: the process has one thread, so the child can do all that its parent could.
    match unsafe { fork() }? {
        ForkResult::Child => former_mask.thread_set_mask(),
        ForkResult::Parent { child } => std::process::exit(watch(child)?),
    }
}

/// Returns the daemon's status as a shell would give it.
fn watch(daemon: Pid) -> nix::Result<i32> {
    // The daemon's environment, with its token, is in this process too.
    nix::sys::prctl::set_dumpable(false)?;
    let signals = SignalFd::new(&SigSet::all())?;
    loop {
        let Some(received) = signals.read_signal()? else { continue };
        let from_terminal = received.ssi_code == nix::libc::SI_KERNEL;
        match Signal::try_from(received.ssi_signo.cast_signed()) {
            Ok(Signal::SIGCHLD) | Err(_) => {}
            // The terminal sends these to the whole group, so the daemon has had its own.
            Ok(Signal::SIGINT | Signal::SIGQUIT) if from_terminal => {}
            Ok(signal) => kill(daemon, signal)?,
        }
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid.as_raw_pid() == daemon.as_raw() {
                let killed = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(status.exit_status().or(killed).unwrap_or(1));
            }
        }
    }
}

/// Closes every descriptor but the standard streams, so that a daemon in the background holds none
/// of its starter's pipes or locks. Call it before any file is opened.
pub fn close_inherited() {
    // SAFETY: the call takes no pointer, and nothing in this process owns such a descriptor yet.
    unsafe { nix::libc::syscall(nix::libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Has large buffers returned to the system when they are freed. Left to itself, glibc raises this
/// threshold and keeps them for each thread, which doubles the peak memory of a large checkpoint.
/// That also fixes how much free memory a heap keeps, at so little that a stream would fault in
/// every buffer anew. Each heap keeps that much, and glibc would make eight for each core, so that
/// a daemon grew for as long as its work reached new ones.
pub fn tune_allocator() {
    // SAFETY: the calls take no pointer, and only change settings of the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 512 << 10);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 4 << 20);
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 2);
    }
}
