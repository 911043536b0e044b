//! Forks a confined child in the strongest tier that works. The attempt is its own probe: a child
//! that fails at any step is thrown away with its namespaces, and another starts without them.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::namespaces::{self, Step, TMP};
use super::{Confinement, HostPids, descriptors};
use crate::egress::{self, AllowList, RefusedConnection};
use crate::protocol::{self, StartFailure};

/// What a confined child knows of its sandbox.
pub(crate) struct Inside<'a> {
    pub(crate) confinement: &'a Confinement,
    /// Present in a PID namespace, except in the foreground.
    pub(crate) host_pids: Option<HostPids>,
    /// Those that take the place of a process's own.
    variables: Vec<(OsString, OsString)>,
}

struct Child {
    pid: Pid,
    proxy: Option<TcpListener>,
}

/// Runs `body` in a confined child, which exits with its result, and serves the child's proxy if
/// it has one. Afterwards `confinement` describes what was applied.
///
/// This process must have one thread. `body` must use no descriptor of its but the standard streams.
pub(crate) fn launch(
    confinement: &mut Confinement,
    refused: impl Fn(RefusedConnection) + Send + Sync + 'static,
    mut body: impl FnMut(Inside) -> u8,
) -> Result<Pid, StartFailure> {
    let child = match attempt(confinement, &mut body) {
        Err(StartFailure::NoNamespaces(reason)) => {
            confinement.fall_back(reason)?;
            attempt(confinement, &mut body)?
        }
        outcome => outcome?,
    };
    if let Some((listener, hosts)) = child.proxy.zip(confinement.proxied_hosts()) {
        (AllowList::parse(hosts).map_err(io::Error::other))
            .and_then(|hosts| egress::serve(listener, hosts, refused))
            .inspect_err(|_| discard(child.pid))
            .map_err(StartFailure::system)?;
    }
    Ok(child.pid)
}

fn attempt(
    confinement: &Confinement,
    body: &mut impl FnMut(Inside) -> u8,
) -> Result<Child, StartFailure> {
    let (ours, theirs) = UnixStream::pair().map_err(StartFailure::system)?;
    let forked = match &confinement.namespaces {
        Ok(layout) => layout
            .step(Step::Create, || fork(layout.clone_flags()))
            .map_err(StartFailure::NoNamespaces),
        Err(_) => fork(0).map_err(StartFailure::system),
    };
    let Some(pid) = forked? else {
        let status = enter(confinement, theirs).map_or(1, body);
        // SAFETY: this ends the process, and so runs none of the parent's destructors in it.
        unsafe { libc::_exit(status.into()) }
    };
    drop(theirs);
    let proxy = follow(confinement, pid, &ours).inspect_err(|_| discard(pid));
    match proxy {
        Err(StartFailure::Mechanism { name, reason }) if confinement.namespaces.is_ok() => {
            Err(StartFailure::NoNamespaces(format!("applying {name} in them failed: {reason}")))
        }
        proxy => Ok(Child { pid, proxy: proxy? }),
    }
}

/// Returns the child's id in the parent alone. With `unshare`, a PID namespace would take a second
/// fork.
fn fork(namespaces: libc::c_int) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no new stack this is a fork. The process has one thread, so no lock is held.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as libc::pid_t)))
}

/// The child is not reaped yet, so the id is still its own, and neither call can fail.
fn discard(child: Pid) {
    let _ = kill(child, Signal::SIGKILL);
    let _ = waitpid(child, None);
}

/// The parent's part. Returns the proxy's listener.
fn follow(
    confinement: &Confinement,
    child: Pid,
    mut socket: &UnixStream,
) -> Result<Option<TcpListener>, StartFailure> {
    if let Ok(layout) = &confinement.namespaces {
        let map_ids = || {
            socket.read_exact(&mut [0])?;
            namespaces::map_ids(child)?;
            socket.write_all(&[0])
        };
        layout.step(Step::MapIds, map_ids).map_err(StartFailure::NoNamespaces)?;
    }
    let (outcome, mut descriptors) = protocol::receive::<Result<(), StartFailure>>(socket)
        .and_then(|reply| reply.ok_or_else(|| io::Error::other("the process died")))
        .map_err(StartFailure::of("the confinement"))?;
    outcome.map(|()| descriptors.pop().map(TcpListener::from))
}

/// The child's part. Tells the parent how it went.
fn enter(confinement: &Confinement, socket: UnixStream) -> Option<Inside<'_>> {
    match confine(confinement, &socket) {
        Ok((inside, proxy)) => {
            let proxy = proxy.as_ref().map(AsFd::as_fd);
            protocol::send(&socket, &Ok::<(), StartFailure>(()), proxy.as_slice())
                .ok()
                .map(|()| inside)
        }
        Err(failure) => protocol::send(&socket, &Err::<(), _>(failure), &[]).ok().and(None),
    }
}

fn confine<'a>(
    confinement: &'a Confinement,
    mut socket: &UnixStream,
) -> Result<(Inside<'a>, Option<TcpListener>), StartFailure> {
    // SAFETY: the owners of the others are in the parent's frames, to which the child never returns.
    unsafe { descriptors::close_inherited(Some(socket.as_raw_fd())) }
        .map_err(StartFailure::system)?;
    let mut inside = Inside { confinement, host_pids: None, variables: Vec::new() };
    let mut rules = Vec::new();
    if let Ok(layout) = &confinement.namespaces {
        let await_ids = || {
            // Otherwise its files in `/proc` are root's, and an unprivileged parent cannot write them.
            prctl::set_dumpable(true)?;
            socket.write_all(&[0]).and_then(|()| socket.read_exact(&mut [0]))
        };
        inside.host_pids = (layout.step(Step::MapIds, await_ids))
            .and_then(|()| layout.furnish(!confinement.foreground))
            .map_err(StartFailure::NoNamespaces)?;
        rules.extend(layout.rules().chain(inside.host_pids.as_ref().map(HostPids::rule)));
    }
    let proxy = confinement.proxied_hosts().map(|hosts| inside.listen(hosts)).transpose();
    let (proxy, port) = proxy.map_err(StartFailure::of("the proxy"))?.unzip();
    confinement.restrict(&rules, port)?;

    // A change of user resets both. The memory is a copy of the parent's, environment and all.
    prctl::set_dumpable(false).map_err(StartFailure::system)?;
    if confinement.foreground {
        prctl::set_pdeathsig(Signal::SIGKILL).map_err(StartFailure::system)?;
    }
    if let Some(user) = &confinement.user {
        inside.variables.extend(["USER", "LOGNAME"].map(|name| (name.into(), (&user.name).into())));
    }
    Ok((inside, proxy))
}

impl Inside<'_> {
    fn listen(&mut self, hosts: &[String]) -> io::Result<(TcpListener, u16)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        self.variables.extend(AllowList::parse(hosts).map_err(io::Error::other)?.variables(port));
        Ok((listener, port))
    }

    /// Makes a process's variables fit the sandbox. Of two with one name, the last counts.
    pub(crate) fn adapt(&self, variables: &mut Vec<(OsString, OsString)>) {
        let moved = self.confinement.namespaces.as_ref().ok().and_then(|it| it.moved_tmp.as_ref());
        for (_, value) in variables.iter_mut().filter(|(_, value)| Some(value) == moved) {
            *value = TMP.into();
        }
        variables.extend_from_slice(&self.variables);
    }
}
