//! Forks a confined child in the strongest tier that works.
//!
//! There is no separate probe for namespaces. If the child fails at any step of setting them up, it
//! is killed, and a second child is started in the base tier.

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

use super::context::ConfinedContext;
use super::host_pids::HostPidResolver;
use super::namespaces::{self, NoNamespacesReason, SetupStep};
use super::restrict::restrict;
use super::{Confinement, NetworkAccess, descriptors};
use crate::egress::{self, AllowList, RefusedConnection};
use crate::protocol;
use crate::start_failure::StartFailure;

/// What the child tells its parent. On success, the proxy's listener is attached if there is one.
type ChildReport = Result<(), StartFailure>;

struct ConfinedChild {
    pid: Pid,
    proxy_listener: Option<TcpListener>,
}

/// The socket on which the proxy accepts connections. The child opens it, so that it is in the
/// sandbox's network namespace, and the parent serves it from outside.
struct ProxySocket {
    listener: TcpListener,
    port: u16,
    /// The variables that send tools to the proxy.
    variables: Vec<(OsString, OsString)>,
}

/// Runs `child_main` in a confined child, which exits with the status that `child_main` returns. If
/// the sandbox has a proxy, this process serves it on new threads, and calls `on_refused` for each
/// connection that it refuses. Afterwards `confinement` describes what was really applied.
///
/// This process must have a single thread. Of its descriptors, `child_main` may use only the
/// standard streams.
pub(crate) fn fork_confined(
    confinement: &mut Confinement,
    on_refused: impl Fn(RefusedConnection) + Send + Sync + 'static,
    mut child_main: impl FnMut(ConfinedContext) -> u8,
) -> Result<Pid, StartFailure> {
    let child = match try_fork(confinement, &mut child_main) {
        Err(StartFailure::NoNamespaces(reason)) => {
            fall_back_to_base_tier(confinement, reason)?;
            try_fork(confinement, &mut child_main)?
        }
        outcome => outcome?,
    };
    if let Some(listener) = child.proxy_listener
        && let Some(hosts) = confinement.proxied_hosts()
    {
        let allow_list = AllowList::parse(hosts).map_err(io::Error::other);
        let served = allow_list.and_then(|hosts| egress::serve(listener, hosts, on_refused));
        if let Err(error) = served {
            kill_and_reap(child.pid);
            return Err(StartFailure::system(error));
        }
    }
    Ok(child.pid)
}

/// Fails if the policy needs more than the base tier offers. `reason` says why there are no
/// namespaces.
fn fall_back_to_base_tier(
    confinement: &mut Confinement,
    reason: String,
) -> Result<(), StartFailure> {
    if confinement.namespace_config().is_some_and(|namespaces| namespaces.required) {
        return Err(StartFailure::NoNamespaces(reason));
    }
    if matches!(confinement.network, NetworkAccess::Hosts(_)) && !confinement.best_effort {
        return Err(StartFailure::HostsNeedNamespaces(reason));
    }
    if confinement.protect_git && !confinement.best_effort {
        return Err(StartFailure::GitNeedsNamespaces(reason));
    }
    confinement.namespaces = Err(NoNamespacesReason::Failed(reason));
    Ok(())
}

/// Makes one attempt, in the tier that `confinement` asks for. Only the parent returns.
fn try_fork(
    confinement: &Confinement,
    child_main: &mut impl FnMut(ConfinedContext) -> u8,
) -> Result<ConfinedChild, StartFailure> {
    let (parent_socket, child_socket) = UnixStream::pair().map_err(StartFailure::system)?;
    let forked = match confinement.namespace_config() {
        Some(namespaces) => namespaces
            .run_step(SetupStep::Create, || fork(namespaces.clone_flags()))
            .map_err(StartFailure::NoNamespaces),
        None => fork(0).map_err(StartFailure::system),
    };
    let Some(pid) = forked? else {
        let status = confine_and_report(confinement, child_socket).map_or(1, child_main);
        // SAFETY: this ends the child without running any of the parent's destructors in it.
        unsafe { libc::_exit(status.into()) }
    };
    drop(child_socket);
    match wait_until_confined(confinement, pid, &parent_socket).inspect_err(|_| kill_and_reap(pid))
    {
        Ok(proxy_listener) => Ok(ConfinedChild { pid, proxy_listener }),
        // A mechanism that fails inside namespaces may still work without them.
        Err(StartFailure::Mechanism { name, reason }) if confinement.has_namespaces() => {
            Err(StartFailure::NoNamespaces(format!("applying {name} in them failed: {reason}")))
        }
        Err(failure) => Err(failure),
    }
}

/// Forks into new namespaces. Returns the child's id in the parent, and `None` in the child.
///
/// It calls `clone` directly, because entering a PID namespace with `unshare` takes a second fork.
fn fork(namespace_flags: libc::c_int) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespace_flags | libc::SIGCHLD);
    // SAFETY: with no new stack this is a fork. The process has one thread, so no lock is held, and
    // the child may allocate.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as libc::pid_t)))
}

fn kill_and_reap(child: Pid) {
    // The child has not been reaped, so the id is still its own, and neither call can fail.
    let _ = kill(child, Signal::SIGKILL);
    let _ = waitpid(child, None);
}

/// Runs in the parent. Maps the child's ids when the child asks, and waits for its report. Returns
/// the proxy's listener, if there is one.
fn wait_until_confined(
    confinement: &Confinement,
    child: Pid,
    mut socket: &UnixStream,
) -> Result<Option<TcpListener>, StartFailure> {
    if let Some(namespaces) = confinement.namespace_config() {
        let map_ids = || {
            socket.read_exact(&mut [0])?;
            namespaces::map_ids(child)?;
            socket.write_all(&[0])
        };
        namespaces.run_step(SetupStep::MapIds, map_ids).map_err(StartFailure::NoNamespaces)?;
    }
    let (report, mut descriptors) = protocol::receive::<ChildReport>(socket)
        .and_then(|reply| reply.ok_or_else(|| io::Error::other("the process died")))
        .map_err(StartFailure::mechanism("the confinement"))?;
    report?;
    Ok(descriptors.pop().map(TcpListener::from))
}

/// Runs in the child. Confines it and tells the parent the result. Returns `None` on any failure.
fn confine_and_report(
    confinement: &Confinement,
    socket: UnixStream,
) -> Option<ConfinedContext<'_>> {
    match confine_self(confinement, &socket) {
        Ok((context, proxy_listener)) => {
            let listener = proxy_listener.as_ref().map(AsFd::as_fd);
            protocol::send(&socket, &ChildReport::Ok(()), listener.as_slice()).ok()?;
            Some(context)
        }
        Err(failure) => {
            // If this fails too, the parent sees the socket close.
            let _ = protocol::send(&socket, &ChildReport::Err(failure), &[]);
            None
        }
    }
}

/// Runs in the child. Also returns the proxy's listener, if there is one.
fn confine_self<'a>(
    confinement: &'a Confinement,
    mut socket: &UnixStream,
) -> Result<(ConfinedContext<'a>, Option<TcpListener>), StartFailure> {
    // SAFETY: the other descriptors are owned by the parent's stack frames, and the child never
    // returns to those.
    unsafe { descriptors::close_inherited(Some(socket.as_raw_fd())) }
        .map_err(StartFailure::system)?;

    let mut host_pids = None;
    let mut extra_rules = Vec::new();
    if let Some(namespaces) = confinement.namespace_config() {
        let wait_for_id_maps = || {
            // The `/proc` files of a process that is not dumpable belong to root, so an
            // unprivileged parent could not write the maps.
            prctl::set_dumpable(true)?;
            socket.write_all(&[0])?;
            socket.read_exact(&mut [0])
        };
        namespaces
            .run_step(SetupStep::MapIds, wait_for_id_maps)
            .map_err(StartFailure::NoNamespaces)?;
        let needs_host_pids = !confinement.foreground;
        host_pids = namespaces.set_up(needs_host_pids).map_err(StartFailure::NoNamespaces)?;
        extra_rules.extend(namespaces.private_directory_rules());
        extra_rules.extend(host_pids.as_ref().map(HostPidResolver::rule));
    }

    let proxy = confinement.proxied_hosts().map(open_proxy_socket).transpose();
    let proxy = proxy.map_err(StartFailure::mechanism("the proxy"))?;
    restrict(confinement, &extra_rules, proxy.as_ref().map(|proxy| proxy.port))?;

    // These two come last, because a change of user resets them. The process must not be dumpable,
    // because its memory is a copy of the parent's, and includes the parent's environment.
    prctl::set_dumpable(false).map_err(StartFailure::system)?;
    if confinement.foreground {
        prctl::set_pdeathsig(Signal::SIGKILL).map_err(StartFailure::system)?;
    }

    let (listener, variables) = proxy.map(|proxy| (proxy.listener, proxy.variables)).unzip();
    Ok((ConfinedContext::new(confinement, host_pids, variables.unwrap_or_default()), listener))
}

fn open_proxy_socket(hosts: &[String]) -> io::Result<ProxySocket> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    let variables = AllowList::parse(hosts).map_err(io::Error::other)?.proxy_variables(port);
    Ok(ProxySocket { listener, port, variables })
}
