//! Forks a confined child in the strongest tier that works.
//!
//! There is no separate probe for namespaces. If the child fails at any step of setting them up, it
//! is killed, and a second child is started in the base tier.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use agentd_egress::{Listener, Proxy};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use rustix::net::{AddressFamily, SocketFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::context::ConfinedContext;
use super::host_pids::HostPidResolver;
use super::namespaces::{self, NoNamespacesReason, SetupStep};
use super::proxy::ProxySockets;
use super::restrict::restrict;
use super::{AllowedSockets, Confinement, NetworkAccess, descriptors};
use crate::broker::{self, BrokerConfig};
use crate::protocol;
use crate::start_failure::StartFailure;

/// What the child tells its parent. On success it is the `forwarded_port` of each of the proxy's listeners.
/// Those are attached, followed by the listener for the socket broker if there is one.
type ChildReport = Result<Vec<Option<u16>>, StartFailure>;

/// The descriptors that the child has opened for its parent to serve.
struct ServedSockets {
    proxy: Vec<Listener>,
    broker: Option<OwnedFd>,
}

/// Runs `child_main` in a confined child, which exits with the status that `child_main` returns. If
/// the sandbox needs `proxy` or a socket broker, this process serves them on new threads. Afterwards
/// `confinement` describes what was really applied.
///
/// This process must have a single thread, and `proxy` must have no secret yet, because the child gets a
/// copy of its memory. Of its descriptors, `child_main` may use only the standard streams.
pub(crate) fn fork_confined(
    confinement: &mut Confinement,
    proxy: &Proxy,
    mut child_main: impl FnMut(ConfinedContext) -> u8,
) -> Result<Pid, StartFailure> {
    let (pid, sockets) = loop {
        match try_fork(confinement, &mut child_main) {
            Err(StartFailure::NoNamespaces(reason)) if confinement.has_namespaces() => {
                fall_back_to_base_tier(confinement, reason)?
            }
            Err(StartFailure::NoBroker(reason)) => confinement.no_broker_reason = Some(reason),
            outcome => break outcome?,
        }
        check_hosts_enforceable(confinement)?;
    };
    serve(sockets, confinement, proxy)
        .map_err(StartFailure::system)
        .inspect_err(|_| kill_and_reap(pid))?;
    Ok(pid)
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
    if confinement.protect_git && !confinement.best_effort {
        return Err(StartFailure::GitNeedsNamespaces(reason));
    }
    confinement.namespaces = Err(NoNamespacesReason::Failed(reason));
    Ok(())
}

/// Fails if the policy lists hosts, and it is known that neither namespaces nor the broker will work.
pub(crate) fn check_hosts_enforceable(confinement: &Confinement) -> Result<(), StartFailure> {
    let needs_broker =
        matches!(confinement.network, NetworkAccess::Hosts(_)) && !confinement.has_namespaces();
    match &confinement.no_broker_reason {
        Some(reason) if needs_broker && !confinement.best_effort => {
            Err(StartFailure::HostsUnenforceable(reason.clone()))
        }
        _ => Ok(()),
    }
}

fn serve(sockets: ServedSockets, confinement: &Confinement, proxy: &Proxy) -> io::Result<()> {
    // Each connection takes several descriptors. The child keeps the limit that it was forked with.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    if let Some(notifications) = sockets.broker {
        let owner = confinement.owner();
        let mut config = BrokerConfig {
            notifications,
            proxy: proxy.clone(),
            proxy_port: None,
            redirected_ports: [].into(),
            owner,
        };
        for Listener { socket, forwarded_port } in &sockets.proxy {
            let port = socket.local_addr()?.port();
            match forwarded_port {
                Some(forwarded) => config.redirected_ports.extend([(*forwarded, port)]),
                None => config.proxy_port = Some(port),
            }
        }
        broker::serve(config)?;
    }
    if sockets.proxy.is_empty() { Ok(()) } else { proxy.serve(sockets.proxy) }
}

/// Makes one attempt, in the tier that `confinement` asks for. Only the parent returns.
fn try_fork(
    confinement: &Confinement,
    child_main: &mut impl FnMut(ConfinedContext) -> u8,
) -> Result<(Pid, ServedSockets), StartFailure> {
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
        Ok(sockets) => Ok((pid, sockets)),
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

/// Runs in the parent. Maps the child's ids when the child asks, and waits for its report.
fn wait_until_confined(
    confinement: &Confinement,
    child: Pid,
    mut socket: &UnixStream,
) -> Result<ServedSockets, StartFailure> {
    if let Some(namespaces) = confinement.namespace_config() {
        let map_ids = || {
            socket.read_exact(&mut [0])?;
            namespaces::map_ids(child)?;
            socket.write_all(&[0])
        };
        namespaces.run_step(SetupStep::MapIds, map_ids).map_err(StartFailure::NoNamespaces)?;
    }
    let (report, descriptors) = protocol::receive::<ChildReport>(socket)
        .and_then(|reply| reply.ok_or_else(|| io::Error::other("the process died")))
        .map_err(StartFailure::mechanism("the confinement"))?;
    let mut descriptors = descriptors.into_iter();
    let listeners = report?.into_iter().zip(descriptors.by_ref());
    let proxy = listeners
        .map(|(forwarded_port, socket)| Listener { socket: socket.into(), forwarded_port })
        .collect();
    Ok(ServedSockets { proxy, broker: descriptors.next() })
}

/// Runs in the child. Confines it and tells the parent the result. Returns `None` on any failure.
fn confine_and_report(
    confinement: &Confinement,
    socket: UnixStream,
) -> Option<ConfinedContext<'_>> {
    match confine_self(confinement, &socket) {
        Ok((context, ServedSockets { proxy, broker })) => {
            let ports = proxy.iter().map(|listener| listener.forwarded_port).collect();
            let listeners = proxy.iter().map(|listener| listener.socket.as_fd());
            let descriptors: Vec<_> = listeners.chain(broker.as_ref().map(AsFd::as_fd)).collect();
            protocol::send(&socket, &ChildReport::Ok(ports), &descriptors).ok()?;
            Some(context)
        }
        Err(failure) => {
            // If this fails too, the parent sees the socket close.
            let _ = protocol::send(&socket, &ChildReport::Err(failure), &[]);
            None
        }
    }
}

/// Runs in the child.
fn confine_self<'a>(
    confinement: &'a Confinement,
    mut socket: &UnixStream,
) -> Result<(ConfinedContext<'a>, ServedSockets), StartFailure> {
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

    if confinement.allowed_sockets() == AllowedSockets::Brokered {
        let probe = broker::loopback_socket(AddressFamily::INET, SocketFlags::empty());
        probe.map_err(|errno| {
            StartFailure::NoBroker(format!("a socket cannot be bound to loopback: {errno}"))
        })?;
    }
    let proxy = confinement
        .has_proxy()
        .then(|| ProxySockets::open(confinement.localhost_route()))
        .transpose();
    let proxy = proxy.map_err(StartFailure::mechanism("the proxy"))?;
    let broker = restrict(confinement, &extra_rules, proxy.as_ref().map(ProxySockets::port))?;

    // These two come last, because a change of user resets them. The process must not be dumpable,
    // because its memory is a copy of the parent's, and includes the parent's environment.
    prctl::set_dumpable(false).map_err(StartFailure::system)?;
    if confinement.foreground {
        prctl::set_pdeathsig(Signal::SIGKILL).map_err(StartFailure::system)?;
    }

    let context = ConfinedContext::new(confinement, host_pids, proxy.as_ref());
    Ok((
        context,
        ServedSockets {
            proxy: proxy.map(ProxySockets::into_listeners).unwrap_or_default(),
            broker,
        },
    ))
}
