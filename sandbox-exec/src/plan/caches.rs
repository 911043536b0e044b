//! The user's download caches. One is shared only if it exists and can be written; otherwise its
//! tool makes a new one in the private home.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};

use super::SandboxPlan;
use super::cargo::Cargo;
use super::defaults::{Bounds, Grant, Origin};
use crate::confine::Access;
use crate::environment::absolute_variable;

const OWNER_MAY_WRITE: u32 = 0o200;

/// A cache that one variable locates, and that keeps its locks inside itself.
struct Cache {
    tool: &'static str,
    variable: &'static str,
    path: PathBuf,
}

/// The caches that one plan shares.
pub(super) struct Caches {
    simple: Vec<Cache>,
    pub(super) cargo: Cargo,
}

impl Caches {
    pub(super) fn find(plan: &SandboxPlan, bounds: &Bounds) -> Self {
        let is_wanted = plan.policy.caches != Some(false) && plan.policy.run_as.is_none();
        let share = |path: &Path| {
            let real = is_wanted.then(|| bounds.editable.resolve(path))??;
            (bounds.admit(&real) && is_writable(&real)).then_some(real)
        };
        let in_home = |name| Some(bounds.home.as_ref()?.join(name));
        let caches = absolute_variable("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
        let in_caches = |name| Some(caches.as_ref()?.join(name));
        let go_path = env::var_os("GOPATH").and_then(|list| env::split_paths(&list).next());
        let go_path = go_path.filter(|path| path.is_absolute()).or_else(|| in_home("go"));
        let usual = [
            ("npm", "npm_config_cache", absolute_variable("NPM_CONFIG_CACHE").or(in_home(".npm"))),
            ("pip", "PIP_CACHE_DIR", in_caches("pip")),
            ("uv", "UV_CACHE_DIR", in_caches("uv")),
            ("go", "GOMODCACHE", go_path.map(|path| path.join("pkg/mod"))),
        ];
        let simple = usual.into_iter().filter_map(|(tool, variable, usual)| {
            Some(Cache { tool, variable, path: share(&absolute_variable(variable).or(usual)?)? })
        });
        Self { simple: simple.collect(), cargo: Cargo::find(bounds, share) }
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = Grant> {
        let grant = |it: &Cache| Grant::new(it.path.clone(), Access::Write, Origin::Cache(it.tool));
        self.simple.iter().map(grant).chain(self.cargo.grants())
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.simple.iter().map(|cache| (cache.variable.into(), cache.path.clone().into()))
    }
}

/// The mode is checked as well, since root loses its power to ignore it once it is confined.
fn is_writable(path: &Path) -> bool {
    let is_own =
        |it: std::fs::Metadata| it.uid() == geteuid().as_raw() && it.mode() & OWNER_MAY_WRITE != 0;
    access(path, AccessFlags::W_OK).is_ok()
        && (!geteuid().is_root() || path.metadata().is_ok_and(is_own))
}
