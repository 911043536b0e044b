//! The part of this process's environment that a sandbox may see, and the search for programs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, User, access, getuid};

use crate::plan::toolchains;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const GENERAL: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "TZ",
    "USER",
    "LOGNAME",
    "SHELL",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
];

/// Passed in upper or lower case, since tools disagree on the spelling.
const PROXIES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
];

/// The allow-listed part of this process's environment: the search path, locale, terminal, proxies,
/// certificates and toolchain homes. The caller adds `HOME` and `TMPDIR`.
pub fn base_environment() -> Vec<(OsString, OsString)> {
    let mut variables = vec![("PATH".into(), search_path())];
    variables.extend(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_allowed)));
    variables.extend(toolchains::variables());
    variables
}

fn is_allowed(name: &str) -> bool {
    name.starts_with("LC_")
        || GENERAL.contains(&name)
        || CERTIFICATES.contains(&name)
        || PROXIES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}

/// Finds an executable file as a shell in `cwd` would, searching `path` (or the system's usual
/// directories) unless `name` holds a slash. Links are kept: many programs act on their own name.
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

pub(crate) fn search_path() -> OsString {
    env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into())
}

/// The user's own home. A container gives `/` to a user who has none.
pub(crate) fn real_home() -> Option<PathBuf> {
    absolute_variable("HOME")
        .or_else(|| Some(User::from_uid(getuid()).ok()??.dir))
        .filter(|home| home.parent().is_some())
}

/// The files and directories of certificates that [`base_environment`] names.
pub(crate) fn certificates() -> Vec<PathBuf> {
    let mut paths: Vec<_> = CERTIFICATES.iter().copied().filter_map(absolute_variable).collect();
    paths.sort();
    paths.dedup();
    paths
}

/// Where the user's own cargo keeps its programs, downloads and credentials.
pub(crate) fn cargo_home() -> Option<PathBuf> {
    absolute_variable("CARGO_HOME").or_else(|| Some(real_home()?.join(".cargo")))
}

pub(crate) fn absolute_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}
