//! Finding and running our binaries and their peers.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Error;

/// The root of the source tree.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// One of our binaries, which are built into the same directory as this one.
pub fn ours(name: &str) -> Result<PathBuf, Error> {
    Ok(env::current_exe()?.with_file_name(name))
}

/// Another's program. It is looked up once, so that the search is not timed.
pub fn on_path(name: &'static str) -> Result<PathBuf, Error> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&path).map(|directory| directory.join(name));
    candidates.find(|file| file.is_file()).ok_or(Error::NotOnPath(name))
}

/// Runs a command to its end and returns its stdout. A failure must never pass for a quick run.
pub fn run(command: &mut Command) -> Result<Vec<u8>, Error> {
    let output = (command.stdin(Stdio::null()).output())
        .map_err(|cause| Error::Start { command: format!("{command:?}"), cause })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    Err(Error::Failed { command: format!("{command:?}"), status: output.status, stderr })
}
