//! Chooses which of this process's environment variables a sandbox may see.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use agentd_egress::CA_FILE_VARIABLES;

use crate::credentials::{is_secret, without_logins};
use crate::{host, toolchains};

const GENERAL_VARIABLES: &[&str] = &[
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

/// The settings of package managers. A URL in one loses its login.
const SETTINGS_VARIABLES: &[&str] = &[
    "COREPACK_NPM_REGISTRY",
    "GOFLAGS",
    "GONOPROXY",
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "GOSUMDB",
    "GOTOOLCHAIN",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
];

/// These are passed in upper or lower case, because tools disagree on the spelling.
const PROXY_VARIABLES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

const CA_DIRECTORY_VARIABLE: &str = "SSL_CERT_DIR";

/// The allow-listed part of this process's environment: the search path, locale, terminal, proxies,
/// certificates, mirrors and toolchain directories. The caller adds `HOME` and `TMPDIR`.
pub fn inherited_environment() -> Vec<(OsString, OsString)> {
    let mut variables = vec![("PATH".into(), host::search_path())];
    variables.extend(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_allowed)));
    for name in SETTINGS_VARIABLES {
        if let Some(value) = env::var(name).ok().filter(|value| !is_secret("", value)) {
            variables.push((name.into(), without_logins(&value).into()));
        }
    }
    variables.extend(toolchains::variables());
    variables
}

fn is_allowed(name: &str) -> bool {
    name.starts_with("LC_")
        || GENERAL_VARIABLES.contains(&name)
        || CA_FILE_VARIABLES.contains(&name)
        || name == CA_DIRECTORY_VARIABLE
        || PROXY_VARIABLES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}

/// The certificate files and directories that the variables of [`inherited_environment`] point to.
pub(crate) fn certificate_paths() -> Vec<PathBuf> {
    let mut paths: Vec<_> = CA_FILE_VARIABLES
        .iter()
        .copied()
        .chain([CA_DIRECTORY_VARIABLE])
        .filter_map(host::path_variable)
        .collect();
    paths.sort();
    paths.dedup();
    paths
}
