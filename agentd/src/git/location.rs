//! Paths in a workspace, as callers name them.

use std::{
    fmt,
    path::{Component, Path, PathBuf},
};

use agentd_types::{ApiError, Result};
use cap_std::{ambient_authority, fs::Dir};

use crate::disk::{MAX_PATH_BYTES, unblock};

/// A relative path with no `..`. It is empty for the directory that it starts from.
#[derive(Clone, Debug)]
pub struct Location(PathBuf);

impl Location {
    pub fn new(given: &Path) -> Result<Self> {
        let bytes = given.as_os_str().as_encoded_bytes();
        ApiError::check_limit("the length of a path", bytes.len(), MAX_PATH_BYTES)?;
        let names = given.components().filter(|part| *part != Component::CurDir);
        if bytes.contains(&0) || names.clone().any(|part| !matches!(part, Component::Normal(_))) {
            let message = format!("{given:?} is not a path inside the workspace");
            return Err(ApiError::invalid(message, "Give a relative path without `..`."));
        }
        Ok(Self(names.collect()))
    }

    /// The path, or `.` if it is empty.
    pub fn path(&self) -> &Path {
        if self.0.as_os_str().is_empty() { Path::new(".") } else { &self.0 }
    }

    /// Refuses what is no directory, or is reached by a link that leaves `workspace`.
    pub(super) async fn check_directory(&self, workspace: &Path) -> Result<()> {
        let (workspace, path) = (workspace.to_owned(), self.path().to_owned());
        let opened =
            unblock(move || Dir::open_ambient_dir(workspace, ambient_authority())?.open_dir(path));
        opened.await.map(drop).map_err(|error| {
            let message = format!("cannot open the directory {self}: {error}");
            ApiError::invalid(message, "Name a directory in the workspace.")
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.path())
    }
}
