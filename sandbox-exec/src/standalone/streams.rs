//! Lets the command reopen the standard streams that it inherits, as `> /dev/stderr` does in a shell.

use std::io::IsTerminal;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::fs::{FileType, FsWord, OFlags};

use crate::confine::user::RunAsUser;
use crate::confine::{PathAccess, PathRule};

/// The type that `statfs` gives for an anonymous pipe.
const PIPEFS_MAGIC: FsWord = 0x5049_5045;

/// Rules for the streams that are files or terminals. When one is reopened, Landlock checks the
/// file's own path, which may be anywhere.
pub(super) fn rules() -> Vec<PathRule> {
    let mut rules = Vec::new();
    for_each_stream(|stream| rules.extend(rule_for(stream)));
    rules
}

/// Gives the streams that are anonymous pipes to `user`, because only a pipe's owner can reopen it.
pub(super) fn chown_pipes(user: &RunAsUser) {
    for_each_stream(|stream| {
        if rustix::fs::fstatfs(stream).is_ok_and(|file_system| file_system.f_type == PIPEFS_MAGIC) {
            // If this fails, the inherited descriptor still works.
            let _ = std::os::unix::fs::fchown(stream, Some(user.uid), Some(user.gid));
        }
    });
}

fn for_each_stream(mut action: impl FnMut(BorrowedFd)) {
    action(std::io::stdin().as_fd());
    action(std::io::stdout().as_fd());
    action(std::io::stderr().as_fd());
}

fn rule_for(stream: BorrowedFd) -> Option<PathRule> {
    let file_type = FileType::from_raw_mode(rustix::fs::fstat(stream).ok()?.st_mode);
    let is_read_only = rustix::fs::fcntl_getfl(stream).ok()? & OFlags::ACCMODE == OFlags::RDONLY;
    let access = match file_type {
        FileType::RegularFile if is_read_only => PathAccess::Read,
        FileType::RegularFile => PathAccess::WriteOnly,
        _ if stream.is_terminal() => PathAccess::Device,
        _ => return None,
    };
    Some(PathRule::optional(format!("/proc/self/fd/{}", stream.as_raw_fd()).into(), access))
}
