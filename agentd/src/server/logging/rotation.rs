//! Keeps the log file of a daemon that the CLI started within a limit.

use std::{fs, io, path::Path};

/// The size at which the log moves to `daemon.log.1`, in place of the one before.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Copies and truncates, since a rename would leave stderr, and the lock that the CLI takes to
/// start a daemon, on the old file.
pub fn make_room(file: &Path) -> io::Result<()> {
    if fs::metadata(file)?.len() < MAX_FILE_BYTES {
        return Ok(());
    }
    // On a full disk the copy fails, and room matters more than history.
    let copied = fs::copy(file, file.with_added_extension("1"));
    fs::File::options().write(true).open(file)?.set_len(0)?;
    copied.map(drop)
}
