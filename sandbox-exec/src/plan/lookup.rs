//! Resolves the symbolic links in a path, as the kernel would.

use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

/// The most links that the kernel follows in one lookup.
const MAX_LINKS: usize = 40;

/// The result of looking up an absolute path.
pub(super) struct PathLookup {
    /// The real path that it leads to, whether or not anything is there.
    pub(super) resolved: PathBuf,
    /// The real path of each symbolic link that was followed.
    pub(super) links: Vec<PathBuf>,
}

impl PathLookup {
    /// Returns `None` if the links form a loop.
    pub(super) fn new(path: &Path) -> Option<Self> {
        if let Some(resolved) = already_real(path) {
            return Some(Self { resolved, links: Vec::new() });
        }
        let mut lookup = Self { resolved: "/".into(), links: Vec::new() };
        lookup.walk(path)?;
        Some(lookup)
    }

    fn walk(&mut self, path: &Path) -> Option<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.resolved.pop()),
                Component::RootDir | Component::Prefix(_) => self.resolved = "/".into(),
                Component::Normal(name) => {
                    self.resolved.push(name);
                    let Ok(target) = self.resolved.read_link() else { continue };
                    if self.links.len() == MAX_LINKS {
                        return None;
                    }
                    self.links.push(self.resolved.clone());
                    self.resolved.pop();
                    self.walk(&target)?;
                }
            }
        }
        Some(())
    }
}

/// Makes a path absolute, and resolves the links in as much of it as exists.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    if let Some(real) = already_real(&path) {
        return real;
    }
    let resolve_from = |ancestor: &Path| {
        let mut real = ancestor.canonicalize().ok()?;
        for part in path.strip_prefix(ancestor).ok()?.components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                name => real.push(name),
            }
        }
        Some(real)
    };
    let real = path.ancestors().find_map(resolve_from);
    real.unwrap_or(path)
}

/// Returns `path` if it is absolute, has no `..`, and has no link in the part of it that exists.
///
/// That is true of most paths. Checking it takes one system call, where resolving a path takes one
/// for each component.
fn already_real(path: &Path) -> Option<PathBuf> {
    if path.is_relative() || path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(opened, Ok(_) | Err(Errno::NOENT)).then(|| path.components().collect())
}
