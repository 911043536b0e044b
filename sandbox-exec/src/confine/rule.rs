//! A rule that allows access to a path.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Allows access to one file, or to one directory and everything below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PathRule {
    /// This is not a `PathBuf`, because serde refuses one that is not UTF-8.
    path: OsString,
    pub(crate) access: PathAccess,
    /// Whether the start fails if the path cannot be opened.
    pub(crate) required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PathAccess {
    /// Read, list and execute.
    Read,
    /// Everything except creating devices.
    Write,
    /// Read, write and `ioctl`, but neither create nor remove.
    Device,
    /// Write to a file that exists, and nothing else.
    WriteOnly,
}

impl PathRule {
    /// A rule that fails the start if its path cannot be opened.
    pub(crate) fn required(path: PathBuf, access: PathAccess) -> Self {
        Self { path: path.into(), access, required: true }
    }

    /// A rule that is left out if its path cannot be opened.
    pub(crate) fn optional(path: PathBuf, access: PathAccess) -> Self {
        Self { path: path.into(), access, required: false }
    }

    pub(crate) fn path(&self) -> &Path {
        self.path.as_ref()
    }
}
