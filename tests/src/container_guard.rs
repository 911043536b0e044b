//! A guard that removes a test's containers and volumes.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{io, thread};

use crate::output::excerpt;

/// The containers and volumes that match a filter. Dropping the guard removes them, and prints the
/// containers' logs if the test is failing.
#[must_use]
pub struct ContainerGuard {
    /// The `docker` or `podman` program.
    engine: PathBuf,
    filter: String,
}

impl ContainerGuard {
    pub(crate) fn new(engine: PathBuf, filter: &str) -> Self {
        Self { engine, filter: filter.to_owned() }
    }

    /// The ids of the containers, running or not.
    pub fn ids(&self) -> Vec<String> {
        self.list(["ps", "--all"]).expect("list the containers")
    }

    /// The names of the volumes.
    pub fn volumes(&self) -> Vec<String> {
        self.list(["volume", "ls"]).expect("list the volumes")
    }

    fn list(&self, [first, second]: [&str; 2]) -> io::Result<Vec<String>> {
        let output = self.call(&[first, second, "--quiet", "--filter", &self.filter])?;
        if !output.status.success() {
            return Err(io::Error::other(excerpt(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect())
    }

    fn call(&self, arguments: &[&str]) -> io::Result<Output> {
        Command::new(&self.engine).args(arguments).output()
    }
}

impl Drop for ContainerGuard {
    fn drop(&mut self) {
        // A container may have just removed itself, so failures are ignored.
        for id in self.list(["ps", "--all"]).unwrap_or_default() {
            if thread::panicking()
                && let Ok(log) = self.call(&["logs", &id])
            {
                eprintln!("=== container {id}\n{}{}", excerpt(&log.stdout), excerpt(&log.stderr));
            }
            // Podman's `rm --force` would wait for an orderly end.
            drop(self.call(&["kill", &id]));
            drop(self.call(&["rm", "--force", "--volumes", &id]));
        }
        for name in self.list(["volume", "ls"]).unwrap_or_default() {
            drop(self.call(&["volume", "rm", "--force", &name]));
        }
    }
}
