//! Shares the user's download caches with a sandbox. A cache is shared only if it exists and can be
//! written. Otherwise its tool makes a new one in the private home.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};

use super::cargo::CargoHome;
use super::grant::{Grant, GrantReason};
use super::path_checker::PathChecker;
use crate::Policy;
use crate::confine::PathAccess;
use crate::host::path_variable;

const OWNER_WRITE_BIT: u32 = 0o200;

/// A cache that is easy to share: one variable locates it, and it keeps its locks inside itself.
struct SimpleCache {
    tool: &'static str,
    variable: &'static str,
    path: PathBuf,
}

/// The caches that one sandbox shares with the user.
pub(super) struct SharedCaches {
    simple: Vec<SimpleCache>,
    cargo: CargoHome,
}

impl SharedCaches {
    pub(super) fn find(policy: &Policy, checker: &PathChecker) -> Self {
        let is_sharing = policy.caches != Some(false) && policy.run_as.is_none();
        let resolve_shareable = |path: &Path| {
            if !is_sharing {
                return None;
            }
            checker.resolve(path).filter(|real| checker.can_allow_whole(real) && is_writable(real))
        };

        let mut simple = Vec::new();
        let mut add = |tool, variable, default: Option<PathBuf>| {
            let path = path_variable(variable).or(default);
            if let Some(path) = path.and_then(|path| resolve_shareable(&path)) {
                simple.push(SimpleCache { tool, variable, path });
            }
        };
        let in_home = |name| checker.user_home().map(|home| home.join(name));
        let xdg_cache = path_variable("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
        let in_xdg_cache = |name| xdg_cache.as_ref().map(|cache| cache.join(name));
        let go_path = first_go_path().or_else(|| in_home("go"));
        add("npm", "npm_config_cache", path_variable("NPM_CONFIG_CACHE").or(in_home(".npm")));
        add("pip", "PIP_CACHE_DIR", in_xdg_cache("pip"));
        add("uv", "UV_CACHE_DIR", in_xdg_cache("uv"));
        add("go", "GOMODCACHE", go_path.map(|path| path.join("pkg/mod")));
        Self { simple, cargo: CargoHome::find(checker, resolve_shareable) }
    }

    pub(super) fn cargo(&self) -> &CargoHome {
        &self.cargo
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = Grant> {
        let grant = |cache: &SimpleCache| {
            Grant::new(cache.path.clone(), PathAccess::Write, GrantReason::Cache(cache.tool))
        };
        self.simple.iter().map(grant).chain(self.cargo.grants())
    }

    /// The variables that point each tool other than cargo to its cache.
    pub(super) fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.simple.iter().map(|cache| (cache.variable.into(), cache.path.clone().into()))
    }
}

/// Go keeps its modules in the first directory of `GOPATH`.
fn first_go_path() -> Option<PathBuf> {
    let list = env::var_os("GOPATH")?;
    env::split_paths(&list).next().filter(|path| path.is_absolute())
}

fn is_writable(path: &Path) -> bool {
    if access(path, AccessFlags::W_OK).is_err() {
        return false;
    }
    // Root passes that check for any file, but loses the capability to do so once it is confined.
    let user = geteuid();
    !user.is_root()
        || path.metadata().is_ok_and(|metadata| {
            metadata.uid() == user.as_raw() && metadata.mode() & OWNER_WRITE_BIT != 0
        })
}
