//! Reads the start of a file that an agent may have replaced with something else.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Reads at most `limit` bytes. Returns `None` unless `path` itself is a regular file, so it neither
/// follows a symbolic link nor waits on a FIFO.
pub(super) fn read_prefix(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let size = file.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut bytes = Vec::with_capacity(usize::try_from(size.min(limit)).ok()?);
    file.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
