//! The files that are mapped writable, and so can change without an event.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::disk::{FileStat, Inode};

pub struct MappedFiles {
    pub files: HashSet<Inode>,
    /// The directories that hold the names through which the files are mapped.
    pub directories: HashSet<Inode>,
    /// Every file was found.
    pub is_complete: bool,
}

impl MappedFiles {
    pub fn find(paths: &[PathBuf]) -> Self {
        let inode = |path: &Path| Some(FileStat::from(rustix::fs::stat(path).ok()?).inode);
        let files: Vec<_> = paths.iter().filter_map(|path| inode(path)).collect();
        let directories =
            paths.iter().filter_map(|path| inode(path.canonicalize().ok()?.parent()?));
        Self {
            is_complete: files.len() == paths.len(),
            files: files.into_iter().collect(),
            directories: directories.collect(),
        }
    }
}
