//! The private home and temporary directory of one run of `sandbox-exec`.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::path::PathBuf;

/// Removed, with all that it holds, when dropped.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn create() -> io::Result<Self> {
        let template = std::path::absolute(std::env::temp_dir().join("sandbox-exec.XXXXXX"))?;
        let scratch = Self(nix::unistd::mkdtemp(&template)?);
        DirBuilder::new().mode(0o700).create(scratch.home())?;
        DirBuilder::new().mode(0o700).create(scratch.tmp())?;
        Ok(scratch)
    }

    /// Gives both directories and what they hold to another user. The way to them opens last, so
    /// that the user cannot plant a link during the walk.
    pub(super) fn hand_over(&self, (uid, gid): (u32, u32)) -> io::Result<()> {
        let mut pending = vec![self.home(), self.tmp()];
        while let Some(path) = pending.pop() {
            lchown(&path, Some(uid), Some(gid))?;
            if path.symlink_metadata()?.is_dir() {
                for entry in path.read_dir()? {
                    pending.push(entry?.path());
                }
            }
        }
        fs::set_permissions(&self.0, Permissions::from_mode(0o711))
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
        // Most commands leave both empty, which spares the walk.
        if [&self.home(), &self.tmp(), &self.0].iter().all(|path| fs::remove_dir(path).is_ok()) {
            return;
        }
        let remove = || fs::remove_dir_all(&self.0);
        if let Err(error) = remove().or_else(|_| self.make_removable().and_then(|()| remove())) {
            eprintln!("sandbox-exec: cannot remove {:?}: {error}", self.0);
        }
    }
}
