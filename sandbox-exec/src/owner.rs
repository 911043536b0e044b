//! Reads the closed parts of `/proc/PID` as that process's user. Root in a default container lacks
//! `CAP_SYS_PTRACE`, so it cannot otherwise look at a process that runs as someone else.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use nix::sys::prctl;
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};

/// Calls `read`. If root is denied, calls it again with this thread's file ids set to those of `pid`.
pub fn as_owner_if_denied<T>(pid: u32, read: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match read() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && geteuid().is_root() => {}
        result => return result,
    }
    let owner = fs::metadata(format!("/proc/{pid}"))?;
    let death_signal = prctl::get_pdeathsig()?;
    let group = setfsgid(Gid::from_raw(owner.gid()));
    let user = setfsuid(Uid::from_raw(owner.uid()));
    let result = read();
    setfsuid(user);
    setfsgid(group);
    // A change of ids resets both of these. The daemon and its supervisors are never dumpable.
    prctl::set_dumpable(false)?;
    prctl::set_pdeathsig(death_signal)?;
    result
}
