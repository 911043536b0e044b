//! The private home and temporary directory of one run of `sandbox-exec`.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::path::PathBuf;

use crate::confine::user::RunAsUser;

/// Dropping this removes both directories and everything in them.
pub(super) struct PrivateDirectories {
    /// The directory that holds the two.
    parent: PathBuf,
}

impl PrivateDirectories {
    pub(super) fn create() -> io::Result<Self> {
        let template = std::path::absolute(std::env::temp_dir().join("sandbox-exec.XXXXXX"))?;
        let directories = Self { parent: nix::unistd::mkdtemp(&template)? };
        DirBuilder::new().mode(0o700).create(directories.home())?;
        DirBuilder::new().mode(0o700).create(directories.tmp())?;
        Ok(directories)
    }

    /// Gives both directories and their contents to `user`. Their parent stays closed to the user
    /// until the end, so that the user cannot plant a link during the walk.
    pub(super) fn chown(&self, user: &RunAsUser) -> io::Result<()> {
        let mut pending = vec![self.home(), self.tmp()];
        while let Some(path) = pending.pop() {
            lchown(&path, Some(user.uid), Some(user.gid))?;
            if path.symlink_metadata()?.is_dir() {
                for entry in path.read_dir()? {
                    pending.push(entry?.path());
                }
            }
        }
        fs::set_permissions(&self.parent, Permissions::from_mode(0o711))
    }

    pub(super) fn home(&self) -> PathBuf {
        self.parent.join("home")
    }

    pub(super) fn tmp(&self) -> PathBuf {
        self.parent.join("tmp")
    }

    /// Makes every directory writable, because package managers leave read-only ones behind.
    fn make_removable(&self) -> io::Result<()> {
        let mut pending = vec![self.parent.clone()];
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

impl Drop for PrivateDirectories {
    fn drop(&mut self) {
        // Most commands leave both directories empty, and then no walk is needed.
        if [&self.home(), &self.tmp(), &self.parent].iter().all(|path| fs::remove_dir(path).is_ok())
        {
            return;
        }
        let remove = || fs::remove_dir_all(&self.parent);
        if let Err(error) = remove().or_else(|_| self.make_removable().and_then(|()| remove())) {
            eprintln!("sandbox-exec: cannot remove {:?}: {error}", self.parent);
        }
    }
}
