//! Why a process could not be confined, in a form that can be sent to another process.

use std::ffi::OsString;
use std::io;

use serde::{Deserialize, Serialize};

/// Why a process could not be confined. It converts to an [`Error`](crate::Error).
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum StartFailure {
    /// The namespaces could not be set up, for this reason.
    NoNamespaces(String),
    /// The socket broker could not be set up, for this reason.
    NoBroker(String),
    /// The policy lists allowed hosts, and neither namespaces nor the broker work, for this reason.
    HostsUnenforceable(String),
    /// The policy protects git's settings, which needs namespaces, and there are none for this reason.
    GitNeedsNamespaces(String),
    /// A mechanism such as Landlock or seccomp could not be applied.
    Mechanism { name: String, reason: String },
    /// The process could not become the `--run-as` user.
    ChangeUser { user: String, errno: i32 },
    /// The `--run-as` user cannot enter `path`, a parent of one of the sandbox's directories.
    UserCannotEnter { user: String, path: OsString },
    /// The `--run-as` user cannot write `path`, which is one of the sandbox's directories.
    UserCannotWrite { user: String, path: OsString },
    /// Some other system call failed.
    System { errno: i32 },
}

impl StartFailure {
    /// Returns a function for `map_err` that blames the mechanism with this name.
    pub(crate) fn mechanism<E: ToString>(name: &str) -> impl FnOnce(E) -> Self {
        move |error| Self::Mechanism { name: name.into(), reason: error.to_string() }
    }

    pub(crate) fn system(error: impl Into<io::Error>) -> Self {
        Self::System { errno: error.into().raw_os_error().unwrap_or(libc::EIO) }
    }
}
