//! Runs a command as the same user, in a new network namespace that has only loopback.

#![allow(unsafe_code, reason = "the request that brings an interface up has no safe wrapper")]

use std::os::fd::AsRawFd;
use std::os::unix::{net::UnixDatagram, process::CommandExt};
use std::process::Command;
use std::{env, fs, io, mem};

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getgid, getuid};

fn main() -> io::Result<()> {
    let mut words = env::args_os().skip(1);
    let program = words.next().ok_or_else(|| io::Error::other("usage: offline COMMAND..."))?;
    // Only a privileged user can make a network namespace without a user namespace.
    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        let (user, group) = (getuid(), getgid());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    bring_up_loopback()?;
    Err(Command::new(program).args(words).exec())
}

fn bring_up_loopback() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: all zeros are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request only reads the `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
