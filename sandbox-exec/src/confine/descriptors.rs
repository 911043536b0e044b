//! Closes inherited descriptors, which Landlock does not restrict.

use std::io;
use std::os::fd::RawFd;

const FIRST_INHERITED: RawFd = 3;

/// Closes every descriptor but the standard streams and `kept`.
///
/// # Safety
///
/// Nothing in this process may own or use any other descriptor that is open at this point.
pub(crate) unsafe fn close_inherited(kept: Option<RawFd>) -> io::Result<()> {
    let close = |first: RawFd, last: RawFd| {
        // SAFETY: the call takes no pointer, and the caller promises that the descriptors are unused.
        first > last || unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0
    };
    // If there is no descriptor to keep, the first range is empty and the second has them all.
    let kept = kept.unwrap_or(0).max(FIRST_INHERITED - 1);
    if close(FIRST_INHERITED, kept - 1) && close(kept + 1, RawFd::MAX) {
        return Ok(());
    }
    // Old kernels and some container filters lack `close_range`.
    let open: Vec<RawFd> = std::fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|&open| open >= FIRST_INHERITED && open != kept) {
        // SAFETY: as above. The descriptor that listed the directory is closed already, and closing
        // it again does no harm.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
