//! Finds the user's directories and programs, as this process sees them outside any sandbox.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, User, access, getuid};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Finds an executable file as a shell in `cwd` would. Unless `name` has a slash, it searches
/// `path`, or the system's usual directories if there is none.
///
/// Symbolic links are not resolved, because many programs act on the name that they were run by.
pub fn find_program(name: &OsStr, path: Option<&OsStr>, cwd: &Path) -> Option<PathBuf> {
    let found = if name.as_bytes().contains(&b'/') {
        Some(cwd.join(name)).filter(|file| is_executable(file))
    } else {
        env::split_paths(path.unwrap_or(DEFAULT_PATH.as_ref()))
            .map(|directory| cwd.join(directory).join(name))
            .find(|file| is_executable(file))
    };
    std::path::absolute(found?).ok()
}

pub(crate) fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, AccessFlags::X_OK).is_ok()
}

/// This process's `PATH`, or the system's usual directories if it has none.
pub(crate) fn search_path() -> OsString {
    env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into())
}

/// The user's own home, as opposed to a sandbox's private one. `/` does not count, because that is
/// what a container gives to a user who has no home.
pub(crate) fn user_home() -> Option<PathBuf> {
    let home = match path_variable("HOME") {
        Some(home) => home,
        None => User::from_uid(getuid()).ok().flatten()?.dir,
    };
    home.parent().is_some().then_some(home)
}

/// The directory in which the user's own cargo keeps its programs, downloads and credentials.
pub(crate) fn cargo_home() -> Option<PathBuf> {
    path_variable("CARGO_HOME").or_else(|| Some(user_home()?.join(".cargo")))
}

/// The directory in which programs look for the user's settings.
pub(crate) fn config_home(user_home: &Path) -> PathBuf {
    path_variable("XDG_CONFIG_HOME").unwrap_or_else(|| user_home.join(".config"))
}

/// The value of an environment variable, if it is an absolute path.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}
