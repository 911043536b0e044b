//! The toolchains and version managers that a sandbox can use, and where each is installed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::host;

/// A toolchain that is installed in a directory of its own, called its root here.
pub(crate) struct Toolchain {
    pub(crate) name: &'static str,
    /// The environment variable that points to the root. A sandbox always gets it, because the
    /// toolchain would otherwise look for its root in the sandbox's private home.
    variable: Option<&'static str>,
    /// Where the root is in the user's home if the variable is not set.
    default_roots: &'static [&'static str],
    /// The directory in the root that has one installation prefix for each version or environment.
    pub(crate) versions_directory: Option<&'static str>,
}

const fn toolchain(
    name: &'static str,
    variable: Option<&'static str>,
    default_roots: &'static [&'static str],
    versions_directory: Option<&'static str>,
) -> Toolchain {
    Toolchain { name, variable, default_roots, versions_directory }
}

pub(crate) const CONDA: &str = "conda";
const CONDA_ROOTS: &[&str] =
    &["miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".local/share/mamba"];

pub(crate) const TOOLCHAINS: &[Toolchain] = &[
    toolchain("rustup", Some("RUSTUP_HOME"), &[".rustup"], None),
    toolchain("nvm", Some("NVM_DIR"), &[".nvm", ".config/nvm"], Some("versions/node")),
    toolchain("pyenv", Some("PYENV_ROOT"), &[".pyenv"], Some("versions")),
    toolchain("rbenv", Some("RBENV_ROOT"), &[".rbenv"], Some("versions")),
    toolchain("asdf", Some("ASDF_DATA_DIR"), &[".asdf"], Some("installs/nodejs")),
    toolchain("mise", Some("MISE_DATA_DIR"), &[".local/share/mise"], Some("installs/node")),
    toolchain("volta", Some("VOLTA_HOME"), &[".volta"], Some("tools/image/node")),
    toolchain("sdkman", None, &[".sdkman/candidates"], None),
    toolchain(CONDA, None, CONDA_ROOTS, Some("envs")),
    toolchain(CONDA, None, &[".conda/envs"], Some(".")),
    toolchain("uv", None, &[".local/share/uv/python", ".local/share/uv/tools"], None),
    toolchain("go", Some("GOROOT"), &[], None),
    toolchain("go", None, &["go/bin"], None),
    toolchain("java", Some("JAVA_HOME"), &[], None),
];

/// The environment variables that point to the toolchains which are installed.
pub(crate) fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    let user_home = host::user_home();
    TOOLCHAINS.iter().filter_map(move |toolchain| {
        let variable = toolchain.variable?;
        let root = toolchain.roots(user_home.as_deref()).into_iter().next()?;
        Some((variable.into(), root.into()))
    })
}

impl Toolchain {
    /// The toolchain's roots that exist on this machine.
    pub(crate) fn roots(&self, user_home: Option<&Path>) -> Vec<PathBuf> {
        let mut roots = match (self.variable.and_then(host::path_variable), user_home) {
            (Some(root), _) => vec![root],
            (None, Some(home)) => self.default_roots.iter().map(|root| home.join(root)).collect(),
            (None, None) => Vec::new(),
        };
        roots.retain(|root| root.is_dir());
        roots
    }
}
