//! Makes the files in a session's `SandboxDirectory`, and reaches its daemon.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use agentd_client::Address;
use agentd_types::{SandboxDirectory, random_hex};

pub fn address(directory: &SandboxDirectory) -> Address {
    Address::Unix(directory.socket())
}

pub async fn listens(directory: &SandboxDirectory) -> bool {
    address(directory).probe().await.is_ok()
}

/// Reads a file of random digits, which is made if it is missing. Blocks.
pub fn secret(directory: &SandboxDirectory, name: &str) -> io::Result<String> {
    let path = directory.path().join(name);
    if !path.exists() {
        let mut file = tempfile::NamedTempFile::new_in(directory.path())?;
        file.write_all(random_hex::<32>()?.as_bytes())?;
        match file.persist_noclobber(&path) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error)?,
            _ => {}
        }
    }
    fs::read_to_string(path)
}

/// Makes a directory and its missing parents, for their owner alone.
pub fn make(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a file that is empty and private, and its missing parents.
pub fn create(path: &Path) -> io::Result<File> {
    path.parent().map(make).transpose()?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}
