//! Reads the restricted parts of `/proc/PID` as the user who owns that process. Root in a default
//! container lacks `CAP_SYS_PTRACE`, so it cannot otherwise inspect another user's process.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use nix::sys::prctl;
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};

/// Calls `read`. If this process is root and access is denied, calls it again with this thread's
/// file-system user and group set to those of the process `pid`.
pub fn as_owner_if_denied<T>(pid: u32, read: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match read() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && geteuid().is_root() => {}
        result => return result,
    }
    let owner = fs::metadata(format!("/proc/{pid}"))?;
    let death_signal = prctl::get_pdeathsig()?;
    let previous_group = setfsgid(Gid::from_raw(owner.gid()));
    let previous_user = setfsuid(Uid::from_raw(owner.uid()));
    let result = read();
    setfsuid(previous_user);
    setfsgid(previous_group);
    // Changing the ids resets both of these settings. The daemon and its supervisors are never dumpable.
    prctl::set_dumpable(false)?;
    prctl::set_pdeathsig(death_signal)?;
    result
}
