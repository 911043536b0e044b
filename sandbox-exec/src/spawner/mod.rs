//! The spawner is confined once, then starts processes on request and reports how they end.
//! All of a sandbox's processes thus share one Landlock domain, and each costs a single spawn.
//! In a PID namespace it is the first process, so it reaps the orphans too.

mod start;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::WaitOptions;

use self::start::spawn;
use crate::confine::launch::Inside;
use crate::link::{Link, Wake, changed_children};
use crate::protocol::{self, Opened, SpawnerEvent, SpawnerRequest};

/// The running children, each with the id that the daemon knows it by.
type Children = HashMap<u32, u32>;

/// Runs in a confined child of the supervisor, whose stdout is the spawner's socket.
pub(crate) fn main(inside: Inside) -> u8 {
    serve(&inside).is_err().into()
}

fn serve(inside: &Inside) -> io::Result<()> {
    nix::unistd::dup2_stdin(io::stdout())?;
    nix::unistd::dup2_stdout(File::open("/dev/null")?)?;
    let link = Link::establish(c"agentd-spawner")?;
    let mut children = Children::new();
    loop {
        match link.wait()? {
            Wake::Message => {
                let (mut request, streams) = match protocol::receive(&link.socket)? {
                    None => return Ok(()),
                    Some((SpawnerRequest::Spawn(request), streams)) => (request, streams),
                    Some((SpawnerRequest::Socket { is_ipv6 }, replies)) => {
                        let family =
                            if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
                        let socket =
                            socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None);
                        hand_back(
                            replies,
                            socket.as_ref().map(AsFd::as_fd).map_err(|errno| *errno),
                        );
                        continue;
                    }
                };
                inside.adapt(&mut request.env);
                let mut spawned = spawn(&request, streams);
                if let Ok(pid) = &mut spawned {
                    let outer = inside.host_pids.as_ref().map_or(Ok(*pid), |pids| pids.of(*pid))?;
                    children.insert(std::mem::replace(pid, outer), outer);
                }
                protocol::send(&link.socket, &SpawnerEvent::Spawned(spawned), &[])?;
            }
            Wake::Children => report_exits(&link, &mut children)?,
        }
    }
}

fn report_exits(link: &Link, children: &mut Children) -> io::Result<()> {
    for (pid, status) in changed_children(WaitOptions::empty()) {
        let Some(pid) = children.remove(&pid) else { continue };
        let event = match (status.exit_status(), status.terminating_signal()) {
            (Some(code), _) => SpawnerEvent::Exited { pid, code },
            (_, Some(signal)) => SpawnerEvent::Killed { pid, signal },
            _ => continue,
        };
        protocol::send(&link.socket, &event, &[])?;
    }
    Ok(())
}

/// Sends a descriptor to the daemon, which may have stopped waiting for it.
fn hand_back(replies: Vec<OwnedFd>, opened: rustix::io::Result<BorrowedFd>) {
    let outcome: Opened = opened.map(drop).map_err(rustix::io::Errno::raw_os_error);
    for socket in replies {
        let _ = protocol::send(&socket.into(), &outcome, opened.ok().as_slice());
    }
}
