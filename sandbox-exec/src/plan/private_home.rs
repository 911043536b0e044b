//! Sets up a sandbox's private home, so that tools find the shared caches and the user's settings.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid, chownat, fstat, mkdirat, open, openat};
use rustix::io::Errno;

use super::caches::SharedCaches;
use super::inputs::PlanInputs;
use super::path_checker::PathChecker;
use super::requested::PathRole;
use super::settings_copy::SettingsCopy;
use super::{git, java, package_settings};
use crate::Error;

const DIRECTORY: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// What a start needs to know of its private home.
#[derive(Default)]
pub struct PreparedHome {
    /// The variables that point tools to the shared caches.
    pub variables: Vec<(OsString, OsString)>,
    /// What works differently in the sandbox, without any error to show it.
    pub warnings: Vec<String>,
    /// For each of the user's files, says which settings the sandbox does not get in full.
    pub left_out: Vec<String>,
}

/// `may_need_git` says whether cargo may have to fetch a git dependency.
pub(super) fn prepare(
    home: &Path,
    inputs: &PlanInputs,
    may_need_git: impl FnOnce() -> bool,
) -> Result<PreparedHome, Error> {
    let failed = |cause| PathRole::PrivateHome.error(home.to_owned(), cause);
    let directory = open(home, DIRECTORY, Mode::empty()).map_err(|errno| failed(errno.into()))?;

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
    variables.extend(java::variables(home, inputs));

    let SettingsCopy { files, mut warnings, left_out, .. } = user_settings(inputs, &checker);
    for (path, contents) in files {
        create_if_missing(&directory, &path, &contents).map_err(failed)?;
    }
    if let Some(top) = git::enclosing_repository(workspace, &checker)
        && !inputs.policy.no_sandbox
        && !inputs
            .policy
            .read
            .iter()
            .chain(&inputs.policy.write)
            .any(|path| top.join(".git").starts_with(path))
    {
        warnings.push(format!(
            "git finds no repository, because its top is outside the workspace: give {} to -C",
            top.display()
        ));
    }
    let left_out = left_out.into_iter().map(|(file, names)| {
        format!("{} applies without: {}", file.display(), Vec::from_iter(names).join(", "))
    });
    Ok(PreparedHome { variables, warnings, left_out: left_out.collect() })
}

/// The user's settings, and the paths that they name.
pub(super) fn user_settings(inputs: &PlanInputs, checker: &PathChecker) -> SettingsCopy {
    let mut copy = SettingsCopy::default();
    git::copy_user_config(&mut copy, &inputs.real_workspace, checker);
    package_settings::copy(&mut copy, inputs.variable_names, checker);
    java::copy_maven_mirrors(&mut copy, checker);
    // The programs that `pip install --user` put on the `PATH` look for their packages in the home.
    if let Some(home) = checker.user_home() {
        let versions = home.join(".local/lib").read_dir().into_iter().flatten().flatten();
        for packages in versions.map(|version| version.path().join("site-packages")) {
            if let Ok(in_home) = packages.strip_prefix(home)
                && packages.is_dir()
            {
                let line = packages.clone().into_os_string().into_vec();
                copy.files.push((in_home.join("agentd-user.pth"), line));
                copy.named_paths.push(packages);
            }
        }
    }
    copy
}

/// A file that exists stays as it is, since the agent may have changed its settings. No link is
/// followed. What is made gets the owner of the home.
fn create_if_missing(home: &OwnedFd, path: &Path, contents: &[u8]) -> io::Result<()> {
    let owner = fstat(home)?;
    let give_to_owner = |directory: &OwnedFd, name| {
        let user = Uid::from_raw(owner.st_uid);
        let group = Gid::from_raw(owner.st_gid);
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        chownat(directory, name, Some(user), Some(group), flags)
    };
    let create = || {
        let mut names = path.iter();
        let file_name = names.next_back().ok_or(Errno::INVAL)?;
        let mut directory = openat(home, ".", DIRECTORY, Mode::empty())?;
        for name in names {
            if mkdirat(&directory, name, Mode::from(0o755)).is_ok() {
                give_to_owner(&directory, name)?;
            }
            directory = openat(&directory, name, DIRECTORY, Mode::empty())?;
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = openat(&directory, file_name, flags, Mode::from(0o644))?;
        give_to_owner(&directory, file_name).map(|()| file)
    };
    match create() {
        Err(Errno::EXIST | Errno::ACCESS | Errno::NOTDIR | Errno::LOOP | Errno::NOENT) => Ok(()),
        file => File::from(file?).write_all(contents),
    }
}
