//! Sets up a sandbox's private home, so that tools find the shared caches and git knows the user's
//! name.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;

use super::caches::SharedCaches;
use super::git;
use super::inputs::PlanInputs;
use super::path_checker::PathChecker;
use super::requested::PathRole;
use crate::Error;

/// Returns the variables that point tools to the shared caches. `may_need_git` says whether cargo
/// may have to fetch a git dependency.
pub(super) fn prepare(
    home: &Path,
    inputs: &PlanInputs,
    may_need_git: impl FnOnce() -> bool,
) -> Result<Vec<(OsString, OsString)>, Error> {
    let failed = |cause| PathRole::PrivateHome.error(home.to_owned(), cause);
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let directory = open(home, flags, Mode::empty()).map_err(|errno| failed(errno.into()))?;

    let workspace = &inputs.real_workspace;
    let checker = PathChecker::new(inputs);
    let caches = SharedCaches::find(inputs.policy, &checker);
    let mut variables: Vec<_> = caches.variables().collect();
    if let Some(cargo_home) = caches.cargo().path_if_usable(may_need_git) {
        variables.push(("CARGO_HOME".into(), cargo_home.into()));
        variables.push(("CARGO_INSTALL_ROOT".into(), home.join(".cargo").into()));
    } else {
        caches.cargo().link_into(&directory, workspace).map_err(|errno| failed(errno.into()))?;
    }
    write_git_identity(&directory, workspace, &checker).map_err(failed)?;
    Ok(variables)
}

/// Writes a `.gitconfig`, unless the home has one. A repository's own identity then still wins over
/// the user's, which it would not if the identity were passed in environment variables.
fn write_git_identity(home: impl AsFd, workspace: &Path, checker: &PathChecker) -> io::Result<()> {
    let Some(config) = git::identity_config(workspace, checker) else { return Ok(()) };
    // With EXCL, the call creates a new file and never follows a link.
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match openat(home, ".gitconfig", flags, Mode::from(0o644)) {
        Err(Errno::EXIST | Errno::ACCESS) => Ok(()),
        file => File::from(file?).write_all(config.as_bytes()),
    }
}
