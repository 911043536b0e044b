//! The daemon's own directory: its lock, its identity, and each awake session's private files.

use std::{
    fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
};

use agentd_types::{ApiError, ErrorCode, Result, cannot, random_hex};

use crate::workspace::storable;

/// A state directory that this process has locked.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    id: String,
    _lock: File,
}

impl StateDir {
    /// Creates the directory if need be, and locks it until the process ends.
    pub fn lock(path: &Path) -> Result<Self> {
        create_private(&path.join("sessions"))?;
        let path = storable(path.canonicalize().map_err(cannot("resolve", path))?)?;
        let lock_path = path.join("lock");
        let lock = File::options().create(true).append(true).mode(0o600).open(&lock_path);
        let lock = lock.map_err(cannot("create", &lock_path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ApiError::new(
                ErrorCode::StateDirLocked,
                format!("another daemon is using {}", path.display()),
                "Use that daemon, or give this one its own --state-dir.",
            ),
            TryLockError::Error(error) => cannot("lock", &lock_path)(error),
        })?;
        let id = read_or_invent(&path.join("id"))?;
        Ok(Self { path, id, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Stays the same across restarts. Whoever holds the lock knows that an earlier daemon with this
    /// id is dead, and need not wait for its leases.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The parent of the sessions' private directories.
    pub fn sessions(&self) -> PathBuf {
        self.path.join("sessions")
    }

    /// The parent of the managed workspaces.
    pub fn workspaces(&self) -> PathBuf {
        self.path.join("workspaces")
    }

    /// Gives a directory in here to another user, and lets anyone pass through those above it. They
    /// still cannot be listed, and all else in them is private.
    pub fn hand_over(&self, directory: &Path, (user, group): (u32, u32)) -> Result<()> {
        lchown(directory, Some(user), Some(group)).map_err(cannot("give away", directory))?;
        for above in directory.ancestors().skip(1).take_while(|path| path.starts_with(&self.path)) {
            let open = |found: Metadata| Permissions::from_mode(found.permissions().mode() | 0o011);
            let opened = above.metadata().and_then(|found| fs::set_permissions(above, open(found)));
            opened.map_err(cannot("open up", above))?;
        }
        Ok(())
    }
}

/// Creates a directory and its missing parents, for their owner alone.
pub fn create_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("create", path))
}

/// Reads a one-line file. If there is none, makes one with 256 random bits and mode 0600.
pub fn read_or_invent(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().to_owned()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            invent(path).map_err(cannot("create", path))
        }
        Err(error) => Err(cannot("read", path)(error)),
    }
}

fn invent(path: &Path) -> io::Result<String> {
    let value = random_hex::<32>()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{value}")?;
    file.persist_noclobber(path)?;
    Ok(value)
}
