//! The base tier: Landlock, no capabilities, no new privileges and a seccomp filter.

mod capabilities;
pub(crate) mod descriptors;
mod landlock;
mod seccomp;

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::landlock::Abi;
use crate::{Error, Network};

/// A plan with nothing left to look up, so that a process with no environment can apply it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub(crate) abi: u32,
    pub(crate) network: Network,
    pub(crate) rules: Vec<Rule>,
}

/// Allows one file, or one directory and all below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule {
    /// Not a `PathBuf`, which cannot be serialised unless it is UTF-8.
    path: OsString,
    access: Access,
    required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    /// Read, list and execute.
    Read,
    /// Everything but making devices.
    Write,
    /// Read, write and control, but neither create nor remove.
    Device,
    /// Write what exists, and nothing else.
    Output,
}

impl Rule {
    pub(crate) fn required(path: PathBuf, access: Access) -> Self {
        Self { path: path.into(), access, required: true }
    }

    /// A rule that is left out if its path cannot be opened.
    pub(crate) fn optional(path: PathBuf, access: Access) -> Self {
        Self { path: path.into(), access, required: false }
    }
}

impl Confinement {
    /// Confines this process, which must have one thread, and all that it starts, for good.
    pub(crate) fn apply(&self) -> Result<(), Error> {
        let failed = |mechanism| move |reason| Error::Confine { mechanism, reason };
        let describe = |error: Box<dyn std::error::Error>| error.to_string();
        landlock::restrict(self.abi, &self.rules).map_err(describe).map_err(failed("Landlock"))?;
        capabilities::drop_all()
            .map_err(|error| error.to_string())
            .map_err(failed("an empty capability set"))?;
        seccomp::install(self.abi, self.network).map_err(describe).map_err(failed("seccomp"))
    }
}
