//! The private home and temporary directory of one run of `sandbox-exec`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Removed, with all that it holds, when dropped.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn create() -> io::Result<Self> {
        let template = std::path::absolute(std::env::temp_dir().join("sandbox-exec.XXXXXX"))?;
        let scratch = Self(nix::unistd::mkdtemp(&template)?);
        fs::create_dir(scratch.home())?;
        fs::create_dir(scratch.tmp())?;
        Ok(scratch)
    }

    pub(super) fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub(super) fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Package managers leave read-only directories behind.
    fn make_removable(&self) -> io::Result<()> {
        let mut pending = vec![self.0.clone()];
        while let Some(directory) = pending.pop() {
            fs::set_permissions(&directory, Permissions::from_mode(0o700))?;
            for entry in directory.read_dir()? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    pending.push(entry.path());
                }
            }
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let remove = || fs::remove_dir_all(&self.0);
        if let Err(error) = remove().or_else(|_| self.make_removable().and_then(|()| remove())) {
            eprintln!("sandbox-exec: cannot remove {:?}: {error}", self.0);
        }
    }
}
