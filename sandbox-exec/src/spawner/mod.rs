//! The spawner process. It is confined once, and then starts processes for the daemon and reports
//! how they end. All of a sandbox's processes thus share one Landlock domain, and starting one costs
//! a single `posix_spawn`.
//!
//! In a PID namespace the spawner is the first process, so it also reaps the orphans.

mod reply;
mod start;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::WaitOptions;

use crate::children::{self, ChildStatus};
use crate::confine::context::ConfinedContext;
use crate::daemon_connection::{DaemonConnection, Readiness};
use crate::protocol::{SpawnRequest, SpawnerEvent, SpawnerRequest};

/// Runs in a confined child of the supervisor, whose stdout is the spawner's socket. Returns the
/// status to exit with.
pub(crate) fn main(context: ConfinedContext) -> u8 {
    match Spawner::connect(context).and_then(Spawner::serve) {
        Ok(()) => 0,
        Err(_) => 1,
    }
}

struct Spawner<'a> {
    context: ConfinedContext<'a>,
    daemon: DaemonConnection,
    /// Maps the id of each running child to its id on the host, which is the one that the daemon
    /// knows. The two differ only in a PID namespace.
    host_pids: HashMap<u32, u32>,
}

impl<'a> Spawner<'a> {
    fn connect(context: ConfinedContext<'a>) -> io::Result<Self> {
        nix::unistd::dup2_stdin(io::stdout())?;
        nix::unistd::dup2_stdout(File::open("/dev/null")?)?;
        let daemon = DaemonConnection::from_stdin(c"agentd-spawner")?;
        Ok(Self { context, daemon, host_pids: HashMap::new() })
    }

    /// Returns when the daemon closes the socket.
    fn serve(mut self) -> io::Result<()> {
        loop {
            match self.daemon.wait()? {
                Readiness::Message => match self.daemon.receive()? {
                    None => return Ok(()),
                    Some((SpawnerRequest::Spawn(request), streams)) => {
                        self.spawn(request, streams)?;
                    }
                    Some((SpawnerRequest::OpenSocket { is_ipv6 }, reply_sockets)) => {
                        open_socket(is_ipv6, reply_sockets);
                    }
                },
                Readiness::ChildChanged => self.report_exits()?,
            }
        }
    }

    fn spawn(&mut self, mut request: SpawnRequest, streams: Vec<OwnedFd>) -> io::Result<()> {
        self.context.adjust_environment(&mut request.env);
        let pid = match start::spawn(&request, streams) {
            Ok(pid) => pid,
            Err(failure) => return self.daemon.send(&SpawnerEvent::Spawned(Err(failure))),
        };
        let host_pid = self.context.host_pid(pid)?;
        self.host_pids.insert(pid, host_pid);
        self.daemon.send(&SpawnerEvent::Spawned(Ok(host_pid)))
    }

    fn report_exits(&mut self) -> io::Result<()> {
        for ChildStatus { pid, status } in children::reap(WaitOptions::empty()) {
            // The daemon does not know of the orphans that this process adopts.
            let Some(pid) = self.host_pids.remove(&pid) else { continue };
            if let Some(code) = status.exit_status() {
                self.daemon.send(&SpawnerEvent::Exited { pid, code })?;
            } else if let Some(signal) = status.terminating_signal() {
                self.daemon.send(&SpawnerEvent::Killed { pid, signal })?;
            }
        }
        Ok(())
    }
}

fn open_socket(is_ipv6: bool, reply_sockets: Vec<OwnedFd>) {
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    match socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None) {
        Ok(socket) => reply::send_descriptor(reply_sockets, Ok(&socket)),
        Err(errno) => reply::send_descriptor(reply_sockets, Err(errno)),
    }
}
