//! Makes a private home fit for work: tools find the shared caches, and git the user's name.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;

use super::caches::Caches;
use super::defaults::Bounds;
use super::{SandboxPlan, cargo, git, real_path};
use crate::Error;

type Variables = Vec<(OsString, OsString)>;

impl SandboxPlan {
    /// Prepares the private home, which must exist, and returns the variables that lead tools to
    /// the shared caches. Call it before each start, since it depends on the machine.
    pub fn prepare_home(&self) -> Result<Variables, Error> {
        self.furnish_with(|| true)
    }

    /// The same for a home that lasts for one command. Paths through it differ in every run, so
    /// cargo is spared them unless the project is seen to need them.
    pub(crate) fn furnish_for_one_command(&self) -> Result<Variables, Error> {
        self.furnish_with(|| cargo::has_git_dependency(&self.workspace))
    }

    fn furnish_with(&self, may_need_git: impl FnOnce() -> bool) -> Result<Variables, Error> {
        let Some(home) = &self.home else { return Ok(Vec::new()) };
        let failed = |cause| Error::Path { role: "the private home", path: home.clone(), cause };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = open(home, flags, Mode::empty()).map_err(|errno| failed(errno.into()))?;

        let (bounds, workspace) =
            (Bounds::of(self, &self.hidden_paths()), real_path(&self.workspace));
        let caches = Caches::find(self, &bounds);
        let mut variables: Variables = caches.variables().collect();
        if let Some(cargo_home) = caches.cargo.usable_home(may_need_git) {
            variables.push(("CARGO_HOME".into(), cargo_home.into()));
            variables.push(("CARGO_INSTALL_ROOT".into(), home.join(".cargo").into()));
        } else {
            caches.cargo.link_into(&directory, &workspace).map_err(|errno| failed(errno.into()))?;
        }
        introduce_user(&directory, &workspace, &bounds).map_err(failed)?;
        Ok(variables)
    }
}

/// Variables would override a repository's own identity; the home's `.gitconfig` yields to it.
fn introduce_user(home: impl AsFd, workspace: &Path, bounds: &Bounds) -> io::Result<()> {
    let Some(settings) = git::identity(workspace, bounds) else { return Ok(()) };
    // With EXCL the file is a new one, never the target of a link.
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match openat(home, ".gitconfig", flags, Mode::from(0o644)) {
        Err(Errno::EXIST | Errno::ACCESS) => Ok(()),
        file => File::from(file?).write_all(settings.as_bytes()),
    }
}
