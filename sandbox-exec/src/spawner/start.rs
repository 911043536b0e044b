//! Starts one process, either on the streams that came with the request or on a new terminal.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentd_types::TerminalSize;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use nix::unistd::{Pid, chdir};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use super::reply::send_descriptor;
use crate::host::find_program;
use crate::proc::spawn_id;
use crate::protocol::{SpawnFailure, SpawnRequest};

/// Opens a terminal, and returns its master and the path of its other end. The spawner does this,
/// and not the daemon, because the namespace tier has a `/dev/pts` of its own.
fn open_terminal(size: TerminalSize) -> rustix::io::Result<(OwnedFd, CString)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    unlockpt(&master)?;
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(&master, size)?;
    let mut settings = tcgetattr(&master)?;
    settings.input_modes |= InputModes::IUTF8;
    tcsetattr(&master, OptionalActions::Now, &settings)?;
    let path = ptsname(&master, Vec::new())?;
    Ok((master, path))
}

/// Attributes that give a process a new process group or a new session, and leave no signal blocked
/// or ignored.
fn spawn_attributes(new_session: bool) -> nix::Result<PosixSpawnAttr> {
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
    let group_or_session = if new_session {
        PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into())
    } else {
        PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
    };
    attributes.set_flags(
        group_or_session
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    Ok(attributes)
}

/// Returns the id of the new process. `streams` are the descriptors that came with the request.
pub(super) fn spawn(request: &SpawnRequest, streams: Vec<OwnedFd>) -> Result<u32, SpawnFailure> {
    let failed = |errno: Errno| SpawnFailure::Exec { errno: errno as i32 };
    let mut actions = PosixSpawnFileActions::init().map_err(failed)?;
    // These descriptors must stay open until the process has been started.
    let _open = if let Some(size) = request.terminal {
        let (master, path) = open_terminal(size)
            .map_err(|errno| SpawnFailure::Terminal { errno: errno.raw_os_error() })?;
        send_descriptor(streams, Ok(&master));
        // The first terminal that a session's leader opens becomes its controlling terminal.
        actions.add_open(0, path.as_c_str(), OFlag::O_RDWR, Mode::empty()).map_err(failed)?;
        (1..=2).try_for_each(|number| actions.add_dup2(0, number)).map_err(failed)?;
        vec![master]
    } else if streams.len() == 3 {
        for (stream, number) in streams.iter().zip(0..) {
            actions.add_dup2(stream.as_raw_fd(), number).map_err(failed)?;
        }
        streams
    } else {
        // Streams are missing. The kernel drops those that do not fit in this process's table.
        return Err(failed(Errno::EMFILE));
    };
    let attributes = spawn_attributes(request.terminal.is_some()).map_err(failed)?;

    // If two variables have the same name the last one wins, as with `std::process::Command`.
    let variables: BTreeMap<&OsStr, &OsStr> =
        request.env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())).collect();
    let env = c_strings(
        variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
    )?;
    let args = [&request.program].into_iter().chain(&request.args);
    let args = c_strings(args.map(|arg| arg.as_bytes().to_vec()))?;

    let cwd = Path::new(&request.cwd);
    chdir(cwd).map_err(|errno| SpawnFailure::WorkingDirectory { errno: errno as i32 })?;
    let program = find_program(&request.program, variables.get(OsStr::new("PATH")).copied(), cwd)
        .ok_or(SpawnFailure::ProgramNotFound)?;
    spawn_id::set_for_children(request.spawn_id);
    let pid = posix_spawn(&program, &actions, &attributes, &args, &env).map_err(failed)?;
    Ok(pid.as_raw().unsigned_abs())
}

fn c_strings(strings: impl Iterator<Item = Vec<u8>>) -> Result<Vec<CString>, SpawnFailure> {
    strings.map(|bytes| CString::new(bytes).map_err(|_| SpawnFailure::NulByte)).collect()
}
