//! Decides which of the paths that planning discovers are safe to allow.
//!
//! There are two dangers. A directory may contain the user's home or a hidden path. Or the agent may
//! have written a file or planted a link during an earlier run, to widen what its next run can
//! reach. Nothing that the agent can write may therefore decide what is allowed.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::inputs::PlanInputs;
use super::lookup::{PathLookup, real_path};

/// Every sandbox can write here. POSIX semaphores live in it, and Python's `multiprocessing` needs
/// them.
pub(super) const SHARED_MEMORY: &str = "/dev/shm";

pub(super) struct PathChecker<'a> {
    user_home: Option<&'a Path>,
    hidden: &'a [PathBuf],
    /// The real paths of the trees that the agent can write.
    agent_writable: Vec<PathBuf>,
    /// The symbolic links that [`resolve`](Self::resolve) has followed.
    followed_links: RefCell<BTreeSet<PathBuf>>,
}

impl<'a> PathChecker<'a> {
    pub(super) fn new(inputs: &'a PlanInputs) -> Self {
        let mut agent_writable: Vec<PathBuf> = inputs.own_directories().cloned().collect();
        for path in &inputs.policy.write {
            agent_writable.push(real_path(&inputs.workspace.join(path)));
        }
        agent_writable.push(SHARED_MEMORY.into());
        Self {
            user_home: inputs.user_home.as_deref(),
            hidden: &inputs.hidden,
            agent_writable,
            followed_links: RefCell::default(),
        }
    }

    /// The real path of the user's own home.
    pub(super) fn user_home(&self) -> Option<&'a Path> {
        self.user_home
    }

    /// The hidden paths and the user's home. No allowed tree may contain one of these.
    pub(super) fn off_limits(&self) -> impl Iterator<Item = &Path> {
        self.hidden.iter().map(PathBuf::as_path).chain(self.user_home)
    }

    /// Whether `path` is a hidden path or is inside one.
    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// Whether the whole of `tree` can be allowed without exposing the user's home or a hidden path.
    pub(super) fn can_allow_whole(&self, tree: &Path) -> bool {
        !self.is_hidden(tree) && !self.off_limits().any(|path| path.starts_with(tree))
    }

    pub(super) fn add_agent_writable(&mut self, real_tree: PathBuf) {
        self.agent_writable.push(real_tree);
    }

    pub(super) fn is_agent_writable(&self, real: &Path) -> bool {
        self.agent_writable.iter().any(|tree| real.starts_with(tree))
    }

    /// The real path of something that exists. Returns `None` if the path goes through a link that
    /// the agent could have planted.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        if !path.exists() {
            return None;
        }
        let PathLookup { resolved, links } = PathLookup::new(path)?;
        if links.iter().any(|link| self.is_agent_writable(link)) {
            return None;
        }
        self.followed_links.borrow_mut().extend(links);
        Some(resolved)
    }

    /// The links through which the paths so far were found.
    pub(super) fn followed_links(&self) -> BTreeSet<PathBuf> {
        self.followed_links.borrow().clone()
    }

    /// Like [`resolve`](Self::resolve), but also returns `None` if the agent can write the result.
    pub(super) fn resolve_trusted(&self, path: &Path) -> Option<PathBuf> {
        self.resolve(path).filter(|real| !self.is_agent_writable(real))
    }
}
