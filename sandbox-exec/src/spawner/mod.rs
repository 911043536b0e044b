//! The spawner is confined once, then starts processes on request and reports how they end.
//! All of a sandbox's processes thus share one Landlock domain, and each costs a single spawn.
//! In a PID namespace it is the first process, so it reaps the orphans too.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use nix::unistd::{Pid, chdir};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::WaitOptions;
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::confine::launch::Inside;
use crate::link::{Link, Wake, changed_children};
use crate::wire::{self, Opened, Spawn, SpawnFailure, SpawnerEvent, SpawnerRequest};
use crate::{find_program, tag};

/// The running children, each with the id that the daemon knows it by.
type Children = HashMap<u32, u32>;

/// Runs in a confined child of the keeper, whose stdout is the spawner's socket.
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
                let (mut request, streams) = match wire::receive(&link.socket)? {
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
                wire::send(&link.socket, &SpawnerEvent::Spawned(spawned), &[])?;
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
        wire::send(&link.socket, &event, &[])?;
    }
    Ok(())
}

/// Sends a descriptor to the daemon, which may have stopped waiting for it.
fn hand_back(replies: Vec<OwnedFd>, opened: rustix::io::Result<BorrowedFd>) {
    let outcome: Opened = opened.map(drop).map_err(rustix::io::Errno::raw_os_error);
    for socket in replies {
        let _ = wire::send(&socket.into(), &outcome, opened.ok().as_slice());
    }
}

/// Returns the master and the path of the other end. It is opened here because the namespace tier
/// has a `/dev/pts` of its own.
fn open_terminal((columns, rows): (u16, u16)) -> rustix::io::Result<(OwnedFd, CString)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&master)?;
    tcsetwinsize(&master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?;
    let mut settings = tcgetattr(&master)?;
    settings.input_modes |= InputModes::IUTF8;
    tcsetattr(&master, OptionalActions::Now, &settings)?;
    let path = ptsname(&master, Vec::new())?;
    Ok((master, path))
}

/// A process group or a session of its own, no blocked signal and no ignored one.
fn clean_slate(leads_session: bool) -> nix::Result<PosixSpawnAttr> {
    // SAFETY: a signal set is a plain bit mask. `sigfillset` would leave out the C library's own
    // signals, which `posix_spawn` then sets to be ignored.
    let every_signal = unsafe {
        SigSet::from_sigset_t_unchecked(std::mem::transmute::<
            [u8; size_of::<libc::sigset_t>()],
            libc::sigset_t,
        >([u8::MAX; _]))
    };
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_pgroup(Pid::from_raw(0))?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_sigdefault(&every_signal)?;
    let leadership = match leads_session {
        true => PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into()),
        false => PosixSpawnFlags::POSIX_SPAWN_SETPGROUP,
    };
    attributes.set_flags(
        leadership
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    Ok(attributes)
}

fn spawn(request: &Spawn, streams: Vec<OwnedFd>) -> Result<u32, SpawnFailure> {
    let failed = |errno: Errno| SpawnFailure::Exec { errno: errno as i32 };
    let mut actions = PosixSpawnFileActions::init().map_err(failed)?;
    let _open = if let Some(size) = request.terminal {
        let (master, path) = open_terminal(size)
            .map_err(|errno| SpawnFailure::Terminal { errno: errno.raw_os_error() })?;
        hand_back(streams, Ok(master.as_fd()));
        // The first terminal that a session's leader opens becomes its controlling one.
        actions.add_open(0, path.as_c_str(), OFlag::O_RDWR, Mode::empty()).map_err(failed)?;
        (1..=2).try_for_each(|number| actions.add_dup2(0, number)).map_err(failed)?;
        vec![master]
    } else if streams.len() == 3 {
        for (stream, number) in streams.iter().zip(0..) {
            actions.add_dup2(stream.as_raw_fd(), number).map_err(failed)?;
        }
        streams
    } else {
        // The kernel drops the descriptors that do not fit in this process's table.
        return Err(failed(Errno::EMFILE));
    };
    let attributes = clean_slate(request.terminal.is_some()).map_err(failed)?;

    // Of two variables with one name the last counts, as with `std::process::Command`.
    let variables: BTreeMap<&OsStr, &OsStr> =
        request.env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())).collect();
    let env = c_strings(
        variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
    )?;
    let args = [&request.program].into_iter().chain(&request.args);
    let args = c_strings(args.map(|arg| arg.as_bytes().to_vec()))?;

    let cwd = Path::new(&request.cwd);
    chdir(cwd).map_err(|errno| SpawnFailure::Directory { errno: errno as i32 })?;
    let program = find_program(&request.program, variables.get(OsStr::new("PATH")).copied(), cwd)
        .ok_or(SpawnFailure::NotFound)?;
    tag::set(request.tag);
    let pid = posix_spawn(&program, &actions, &attributes, &args, &env).map_err(failed)?;
    Ok(pid.as_raw().unsigned_abs())
}

fn c_strings(strings: impl Iterator<Item = Vec<u8>>) -> Result<Vec<CString>, SpawnFailure> {
    strings.map(|bytes| CString::new(bytes).map_err(|_| SpawnFailure::Nul)).collect()
}
