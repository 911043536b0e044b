//! The supervisor stays outside the confinement and adopts every orphan, so that a sandbox's processes
//! are exactly its descendants. It signals, freezes and measures them, and sweeps them at the end.

mod freeze;
pub mod kill_all;
mod process;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::ExitCode;

use rustix::net::SendFlags;
use rustix::process::WaitOptions;

use self::freeze::Freezer;
pub(crate) use self::process::numbered_entries;
use self::process::{Process, descendants};
use crate::confine::descriptors;
use crate::confine::launch::launch;
use crate::link::{Link, Wake, changed_children};
use crate::protocol::{self, Setup, SetupReply, SupervisorReply, SupervisorRequest};
use crate::{ConfinementReport, RefusedConnection, spawner, tag};

const JOB_CONTROL: [i32; 5] =
    [libc::SIGCONT, libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Succeeds only after a sweep, so that the daemon can tell when it has inherited processes.
pub(crate) fn main() -> ExitCode {
    // SAFETY: this runs first in `main`, before anything is opened.
    let closed = unsafe { descriptors::close_inherited(None) };
    let Ok(link) = closed.and_then(|()| Link::establish(c"agentd-supervisor")) else {
        return ExitCode::FAILURE;
    };
    // However it ends, the sandbox is over, and the daemon learns that from the socket.
    let _ = keep(&link);
    kill_all::all_but(&[]);
    ExitCode::SUCCESS
}

fn keep(link: &Link) -> io::Result<()> {
    nix::sys::prctl::set_child_subreaper(true)?;
    let Some((Setup { mut confinement }, mut sockets)) = protocol::receive(&link.socket)? else {
        return Ok(());
    };
    let refusals = sockets.pop();
    let refused = move |refusal| refusals.iter().for_each(|socket| pass_on(socket, &refusal));
    let spawner = match launch(&mut confinement, refused, spawner::main) {
        Ok(spawner) => spawner.as_raw().unsigned_abs(),
        Err(failure) => return protocol::send(&link.socket, &SetupReply::Err(failure), &[]),
    };
    // With no copy here, the daemon sees the spawner's socket close when it dies.
    nix::unistd::dup2_stdout(File::open("/dev/null")?)?;
    protocol::send(&link.socket, &SetupReply::Ok(ConfinementReport::of(&confinement)), &[])?;
    Supervisor::new(spawner).serve(link)
}

/// Drops the refusal if the daemon has fallen behind, so that the proxy never waits for it.
fn pass_on(socket: &OwnedFd, refusal: &RefusedConnection) {
    if let Ok(frame) = protocol::encode(refusal) {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let _ = rustix::net::send(socket, &frame[protocol::HEADER_BYTES..], flags);
    }
}

struct Supervisor {
    spawner: u32,
    freezer: Freezer,
    /// The last job-control signal for each group, held back because it would upset a freeze.
    deferred: BTreeMap<u32, i32>,
}

impl Supervisor {
    fn new(spawner: u32) -> Self {
        Self { spawner, freezer: Freezer::default(), deferred: BTreeMap::new() }
    }

    /// Returns when the daemon or the spawner is gone.
    fn serve(mut self, link: &Link) -> io::Result<()> {
        loop {
            match link.wait()? {
                Wake::Message => {
                    let Some((request, _)) = protocol::receive(&link.socket)? else {
                        return Ok(());
                    };
                    let reply = self.answer(request);
                    let reply =
                        reply.unwrap_or_else(|error| SupervisorReply::Failed(error.to_string()));
                    protocol::send(&link.socket, &reply, &[])?;
                }
                Wake::Children => {
                    for (pid, status) in changed_children(WaitOptions::UNTRACED) {
                        if pid == self.spawner && !status.stopped() {
                            return Ok(());
                        }
                    }
                }
            }
            if !self.freezer.is_frozen() {
                self.resume();
            }
        }
    }

    fn answer(&mut self, request: SupervisorRequest) -> io::Result<SupervisorReply> {
        match request {
            SupervisorRequest::Signal { group, signal } => {
                if self.freezer.is_frozen() && JOB_CONTROL.contains(&signal) {
                    self.deferred.insert(group, signal);
                } else {
                    signal_group(group, signal)?;
                }
            }
            SupervisorRequest::SignalTree { tag, group, signal } => {
                return Ok(SupervisorReply::Processes(self.signal_tree(tag, group, signal)?));
            }
            SupervisorRequest::ListProcesses => {
                let pids = self.processes().into_iter().map(|process| process.pid);
                return Ok(SupervisorReply::Processes(pids.collect()));
            }
            SupervisorRequest::Freeze => {
                self.freezer.freeze()?;
                return Ok(SupervisorReply::Frozen { mapped_writable: freeze::mapped_writable() });
            }
            SupervisorRequest::Thaw => self.freezer.thaw(),
            SupervisorRequest::ListMapped => {
                return Ok(SupervisorReply::Mapped(freeze::mapped_writable()));
            }
            SupervisorRequest::Activity { agent } => return Ok(self.activity(agent)),
        }
        Ok(SupervisorReply::Done)
    }

    /// The live processes that the spawner has led to, parents first.
    fn processes(&self) -> Vec<Process> {
        let mut processes = descendants();
        processes.retain(|process| process.pid != self.spawner && !process.has_ended());
        processes
    }

    /// Returns the processes that it signalled.
    fn signal_tree(&self, tag: u64, group: Option<u32>, signal: i32) -> io::Result<Vec<u32>> {
        let mut members = BTreeSet::new();
        for process in self.processes() {
            if members.contains(&process.parent)
                || Some(process.group) == group
                || tag::of(process.pid) == Some(tag)
            {
                members.insert(process.pid);
                process.signal(signal)?;
            }
        }
        Ok(members.into_iter().collect())
    }

    /// Leaves out the commands and services that were started beside the agent.
    fn activity(&self, agent: u32) -> SupervisorReply {
        let (mut processes, own) = (self.processes(), tag::of(agent));
        processes.retain(|process| tag::of(process.pid).is_none_or(|tag| Some(tag) == own));
        let foreground_child =
            processes.iter().any(|process| process.parent == agent && process.group == agent);
        SupervisorReply::Activity {
            cpu: processes.iter().map(Process::cpu).sum(),
            foreground_child,
        }
    }

    /// Sends what a freeze held back, and continues a spawner that something else stopped, since a
    /// stopped spawner reports no exits. Either fails only for a process that has ended.
    fn resume(&mut self) {
        for (group, signal) in std::mem::take(&mut self.deferred) {
            let _ = signal_group(group, signal);
        }
        if let Some(spawner) = Process::read(self.spawner).filter(Process::is_stopped) {
            let _ = spawner.signal(libc::SIGCONT);
        }
    }
}

/// The group's id comes from the spawner, so only descendants are considered.
fn signal_group(group: u32, signal: i32) -> io::Result<()> {
    let mut members = descendants();
    members.retain(|process| process.group == group);
    let leader = members.iter().find(|process| process.pid == group);
    if leader.is_some_and(|leader| leader.signal_own_group(signal).is_ok()) {
        return Ok(());
    }
    members.iter().map(|member| member.signal(signal)).fold(Ok(()), Result::and)
}
