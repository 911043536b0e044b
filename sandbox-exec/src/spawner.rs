//! The spawner is confined once, then starts processes on request and reports how they end.
//! All of a sandbox's processes thus share one Landlock domain, and each costs a single spawn.
//! In a PID namespace it is the first process, so it reaps the orphans too.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, chdir};
use rustix::process::WaitOptions;

use crate::confine::launch::Inside;
use crate::find_program;
use crate::link::{Link, Wake, changed_children};
use crate::wire::{self, Spawn, SpawnFailure, SpawnerEvent};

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
    let attributes = clean_slate()?;
    let mut children = Children::new();
    loop {
        match link.wait()? {
            Wake::Message => {
                let Some((mut request, streams)) = wire::receive::<Spawn>(&link.socket)? else {
                    return Ok(());
                };
                inside.adapt(&mut request.env);
                let mut spawned = spawn(&request, streams, &attributes);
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

/// A process group of its own, no blocked signal and no ignored one.
fn clean_slate() -> nix::Result<PosixSpawnAttr> {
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
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    Ok(attributes)
}

fn spawn(
    request: &Spawn,
    streams: Vec<OwnedFd>,
    attributes: &PosixSpawnAttr,
) -> Result<u32, SpawnFailure> {
    let failed = |errno: Errno| SpawnFailure::Exec { errno: errno as i32 };
    // The kernel drops the descriptors that do not fit in this process's table.
    let streams: [OwnedFd; 3] = streams.try_into().map_err(|_| failed(Errno::EMFILE))?;
    let mut actions = PosixSpawnFileActions::init().map_err(failed)?;
    for (stream, number) in streams.iter().zip(0..) {
        actions.add_dup2(stream.as_raw_fd(), number).map_err(failed)?;
    }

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
    let pid = posix_spawn(&program, &actions, attributes, &args, &env).map_err(failed)?;
    Ok(pid.as_raw().unsigned_abs())
}

fn c_strings(strings: impl Iterator<Item = Vec<u8>>) -> Result<Vec<CString>, SpawnFailure> {
    strings.map(|bytes| CString::new(bytes).map_err(|_| SpawnFailure::Nul)).collect()
}
