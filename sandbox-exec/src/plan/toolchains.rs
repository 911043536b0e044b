//! Finds the user's toolchains, and the credentials that are kept beside them.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::defaults::{Bounds, Defaults, Origin};
use super::{SandboxPlan, installation};
use crate::environment::{absolute_variable, cargo_home, is_executable, real_home};

/// A toolchain with a tree of its own.
struct Toolchain {
    name: &'static str,
    /// Names the tree, and is passed on because the sandbox's home differs.
    variable: Option<&'static str>,
    /// Where the tree lies in the real home if no variable names it.
    usual: &'static [&'static str],
    /// The directory in the tree that holds one prefix for each version or environment.
    prefixes: Option<&'static str>,
}

const fn toolchain(
    name: &'static str,
    variable: Option<&'static str>,
    usual: &'static [&'static str],
    prefixes: Option<&'static str>,
) -> Toolchain {
    Toolchain { name, variable, usual, prefixes }
}

const CONDA: &[&str] =
    &["miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".local/share/mamba"];

const TOOLCHAINS: &[Toolchain] = &[
    toolchain("rustup", Some("RUSTUP_HOME"), &[".rustup"], None),
    toolchain("nvm", Some("NVM_DIR"), &[".nvm", ".config/nvm"], Some("versions/node")),
    toolchain("pyenv", Some("PYENV_ROOT"), &[".pyenv"], Some("versions")),
    toolchain("rbenv", Some("RBENV_ROOT"), &[".rbenv"], Some("versions")),
    toolchain("asdf", Some("ASDF_DATA_DIR"), &[".asdf"], Some("installs/nodejs")),
    toolchain("mise", Some("MISE_DATA_DIR"), &[".local/share/mise"], Some("installs/node")),
    toolchain("volta", Some("VOLTA_HOME"), &[".volta"], Some("tools/image/node")),
    toolchain("sdkman", None, &[".sdkman/candidates"], None),
    toolchain("conda", None, CONDA, Some("envs")),
    toolchain("conda", None, &[".conda/envs"], Some(".")),
    toolchain("uv", None, &[".local/share/uv/python", ".local/share/uv/tools"], None),
    toolchain("go", Some("GOROOT"), &[], None),
    toolchain("go", None, &["go/bin"], None),
    toolchain("java", Some("JAVA_HOME"), &[], None),
];

/// A directory on `PATH` is a toolchain's if it holds one of these.
const PROGRAMS: &[&str] = &[
    "node",
    "python3",
    "cargo",
    "go",
    "java",
    "ruby",
    "conda",
    "micromamba",
    "uv",
    "bun",
    "deno",
    "gcc",
    "clang",
];

/// What may hold a token or a password at the top of a toolchain's tree.
const CREDENTIALS: &[&str] = &["credentials", "credentials.toml", ".netrc", ".ssh", ".npmrc"];
/// The same in any prefix. Each name costs every start one lookup for each installed version.
const PREFIX_CREDENTIALS: &[&str] = &["etc/npmrc", "pip.conf"];
/// The same in conda's: `pkgs` lists where downloads came from, and `state` holds variables.
const CONDA_CREDENTIALS: &[&str] =
    &[".condarc", "condarc", "condarc.d", ".mambarc", "pkgs", "conda-meta/state"];

/// The variables that locate the toolchains which are installed.
pub(crate) fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    let home = real_home();
    TOOLCHAINS.iter().filter_map(move |toolchain| {
        Some((toolchain.variable?.into(), toolchain.trees(home.as_deref()).next()?.into()))
    })
}

pub(super) fn add(defaults: &mut Defaults, plan: &SandboxPlan, bounds: &Bounds) {
    for toolchain in TOOLCHAINS {
        let trees = toolchain.trees(bounds.home.as_deref());
        for tree in trees.filter_map(|tree| bounds.editable.resolve_fixed(&tree)) {
            let prefixes = toolchain.prefixes.and_then(|name| tree.join(name).read_dir().ok());
            let prefixes = prefixes.into_iter().flatten().flatten().map(|entry| entry.path());
            for prefix in prefixes.chain([tree.clone()]) {
                defaults.credentials.extend(present(&prefix, PREFIX_CREDENTIALS));
                if toolchain.name == "conda" {
                    defaults.credentials.extend(present(&prefix, CONDA_CREDENTIALS));
                }
            }
            defaults.credentials.extend(present(&tree, CREDENTIALS));
            defaults.allow_reading(&tree, Origin::Toolchain(toolchain.name), bounds);
        }
    }
    if let Some(cargo) = cargo_home() {
        defaults.credentials.extend(present(&cargo, CREDENTIALS));
        defaults.allow_reading(&cargo.join("bin"), Origin::Toolchain("cargo"), bounds);
    }
    for directory in env::split_paths(&plan.search_path).filter(|each| each.is_absolute()) {
        add_from_search_path(defaults, &directory, plan, bounds);
    }
}

fn add_from_search_path(
    defaults: &mut Defaults,
    directory: &Path,
    plan: &SandboxPlan,
    bounds: &Bounds,
) {
    let is_new = |directory: &Path| !defaults.covers(directory, bounds);
    let real = is_new(directory).then(|| bounds.editable.resolve_fixed(directory)).flatten();
    let Some(directory) = real.filter(|real| is_new(real)) else { return };
    for name in PROGRAMS.iter().filter(|name| is_executable(&directory.join(name))) {
        for path in installation::paths(&directory.join(name), plan, bounds) {
            defaults.allow_reading(&path, Origin::Toolchain(name), bounds);
        }
    }
}

fn present(directory: &Path, names: &[&str]) -> impl Iterator<Item = PathBuf> {
    let paths = names.iter().map(|name| directory.join(name)).filter(|path| path.exists());
    paths.filter_map(|path| path.canonicalize().ok())
}

impl Toolchain {
    fn trees(&self, home: Option<&Path>) -> impl Iterator<Item = PathBuf> {
        let named = self.variable.and_then(absolute_variable);
        let home = home.filter(|_| named.is_none());
        let usual = self.usual.iter().filter_map(move |usual| Some(home?.join(usual)));
        named.into_iter().chain(usual).filter(|tree| tree.is_dir())
    }
}
