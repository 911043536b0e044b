//! The file in a session's home that holds a service's output.

use std::{
    io::{self, Write},
    os::unix::fs::fchown,
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, File, OpenOptions, OpenOptionsExt},
};

const DIRECTORY: &str = ".agentd-logs";
/// Past this size the log becomes `ID.log.1`, in place of the one before.
const MAX_LOG_BYTES: u64 = 8 << 20;

pub fn path(home: &Path, id: &str) -> PathBuf {
    home.join(DIRECTORY).join(format!("{id}.log"))
}

/// The agent can write the home too, so all access is through a handle that cannot leave it.
pub struct ServiceLog {
    directory: Dir,
    name: String,
    owner: Option<(u32, u32)>,
    file: File,
    length: u64,
}

impl ServiceLog {
    pub fn open(home: &Path, id: &str, owner: Option<(u32, u32)>) -> io::Result<Self> {
        let home = Dir::open_ambient_dir(home, ambient_authority())?;
        home.create_dir_all(DIRECTORY)?;
        let directory = home.open_dir(DIRECTORY)?;
        hand_over(&directory.open(".")?, owner)?;
        let name = format!("{id}.log");
        let file = append(&directory, &name, owner)?;
        Ok(Self { length: file.metadata()?.len(), directory, name, owner, file })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.length >= MAX_LOG_BYTES {
            // The agent may have removed it.
            self.directory.rename(&self.name, &self.directory, format!("{}.1", self.name)).ok();
            (self.file, self.length) = (append(&self.directory, &self.name, self.owner)?, 0);
        }
        self.length += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

fn append(directory: &Dir, name: &str, owner: Option<(u32, u32)>) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.append(true).create(true).custom_flags(nix::libc::O_NONBLOCK);
    let file = directory.open_with(name, &options)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    hand_over(&file, owner).map(|()| file)
}

fn hand_over(file: &File, owner: Option<(u32, u32)>) -> io::Result<()> {
    owner.map_or(Ok(()), |(uid, gid)| fchown(file, Some(uid), Some(gid)))
}
