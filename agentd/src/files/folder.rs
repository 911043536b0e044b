//! An open directory, whose entries are reached one name at a time.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read},
    os::fd::BorrowedFd,
    path::PathBuf,
    sync::Arc,
};

use rustix::{fs::FileType, io::Errno};

/// The name by which a folder refers to itself.
pub const ITSELF: &str = ".";

pub type Handle = Arc<dyn Folder>;

/// A name holds no slash and is not `..`. No method follows a link.
pub trait Folder {
    fn stat(&self, name: &OsStr) -> io::Result<Info>;

    fn enter(&self, name: &OsStr) -> io::Result<Handle>;

    /// Sorted by their bytes.
    fn names(&self) -> io::Result<Vec<OsString>>;

    /// Opens a regular file at `offset`, and refuses anything else without blocking.
    fn open(&self, name: &OsStr, offset: u64) -> io::Result<(Box<dyn Read>, Info)>;

    /// The descriptor through which to change or watch it.
    fn fd(&self) -> io::Result<BorrowedFd<'_>> {
        Err(Errno::ROFS.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Special,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Info {
    pub kind: Kind,
    pub size: u64,
    /// The permission, set-id and sticky bits.
    pub mode: u32,
    /// Seconds and nanoseconds since 1970.
    pub modified: (i64, u32),
    pub link_target: Option<PathBuf>,
    /// The user and group, which a checkpoint does not record.
    pub owner: Option<(u32, u32)>,
}

/// A path in the workspace, and what is there.
#[derive(Debug)]
pub struct Entry {
    pub path: PathBuf,
    pub info: Info,
}

impl Info {
    /// Takes a mode with its type bits.
    pub fn new(mode: u32, size: u64, modified: (i64, u32)) -> Self {
        let kind = match FileType::from_raw_mode(mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Symlink,
            _ => Kind::Special,
        };
        let size = if kind == Kind::File { size } else { 0 };
        Self { kind, size, mode: mode & 0o7777, modified, link_target: None, owner: None }
    }

    pub fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub fn check_regular(&self) -> io::Result<()> {
        match self.kind {
            Kind::File => Ok(()),
            Kind::Directory => Err(Errno::ISDIR.into()),
            _ => Err(not_regular()),
        }
    }
}

pub fn not_regular() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")
}
