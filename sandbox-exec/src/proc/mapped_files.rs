//! Finds the files that a sandbox's processes have mapped shared and writable. A write through such
//! a mapping changes no timestamp, so a checkpoint must read these files again.
//!
//! This module does not use the parser in `procfs`. That one rejects all of a process's mappings if
//! a single path is not UTF-8, and trims the spaces from the end of a path. Either would make a
//! checkpoint miss a change.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;

use super::owner::as_owner_if_denied;
use super::tree::own_descendants;
use crate::confine::mounts::{Mount, path_on_host};

/// The name under which the ring buffer of a Linux AIO context appears in `/proc/PID/maps`.
const AIO_RING: &str = "/[aio] (deleted)";

/// The files that this process's descendants have mapped shared and writable, by their paths on
/// the host. `mounts` are the sandbox's.
///
/// The list also has [`AIO_RING`] if any of them uses Linux AIO, whose writes raise no inotify
/// event. A checkpoint that is given a path which does not exist looks at every file.
pub(crate) fn shared_writable(mounts: &[Mount]) -> Vec<OsString> {
    let mut files = BTreeSet::new();
    for process in own_descendants() {
        let read = || fs::read(format!("/proc/{}/maps", process.pid()));
        let maps = as_owner_if_denied(process.pid(), read).unwrap_or_default();
        files.extend(
            maps.split(|&byte| byte == b'\n').filter_map(|line| shared_writable_file(line, mounts)),
        );
    }
    files.into_iter().collect()
}

/// A line of `maps` has six fields: addresses, permissions, offset, device, inode and path.
fn shared_writable_file(line: &[u8], mounts: &[Mount]) -> Option<OsString> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let [_, b'w', _, b's'] = fields.nth(1)? else { return None };
    let path = unescape_path(fields.nth(3)?.trim_ascii_start());
    let path = path_on_host(mounts, path.as_ref()).into_os_string();
    // The names of other anonymous mappings, and of deleted files, are paths that do not exist.
    (path == AIO_RING || fs::metadata(&path).is_ok()).then_some(path)
}

/// A newline is the only byte that the kernel escapes in these paths.
fn unescape_path(mut escaped: &[u8]) -> OsString {
    let mut path = Vec::new();
    while let Some((&byte, rest)) = escaped.split_first() {
        if let Some(rest) = escaped.strip_prefix(br"\012") {
            path.push(b'\n');
            escaped = rest;
        } else {
            path.push(byte);
            escaped = rest;
        }
    }
    OsString::from_vec(path)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_path_may_hold_any_bytes() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join(OsStr::from_bytes(b"\xff\n "));
        fs::write(&file, "").unwrap();
        let line = |permissions: &str| {
            let start =
                format!("1000-2000 {permissions} 0 08:01 7   {}", directory.path().display());
            [start.as_bytes(), b"/\xff\\012 "].concat()
        };
        assert_eq!(shared_writable_file(&line("rw-s"), &[]), Some(file.into()));
        assert_eq!(shared_writable_file(&line("rw-p"), &[]), None);
        assert_eq!(shared_writable_file(&line("r--s"), &[]), None);
    }
}
