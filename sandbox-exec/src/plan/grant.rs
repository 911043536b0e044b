//! A grant is a path that a sandbox may reach by default, with the reason why it may.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::path_checker::PathChecker;
use crate::confine::PathAccess;

/// A real path that is allowed, with everything below it.
pub(super) struct Grant {
    pub(super) path: PathBuf,
    pub(super) access: PathAccess,
    pub(super) reason: GrantReason,
}

/// Why a path is allowed by default. `--why` shows this as the name of the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GrantReason {
    System,
    Device,
    SharedMemory,
    /// An environment variable names it as a source of CA certificates.
    Certificates,
    /// The program that is being started needs it.
    Installation,
    /// A program on the `PATH` needs it.
    SearchPath,
    /// One of the user's settings names it.
    Settings,
    /// It belongs to the toolchain with this name.
    Toolchain(&'static str),
    /// It is the download cache of the tool with this name.
    Cache(&'static str),
    /// The workspace is a linked worktree or a submodule, and this is its git directory.
    GitDirectory,
}

/// What a sandbox may reach by default on this machine.
pub(super) struct DefaultGrants {
    pub(super) grants: Vec<Grant>,
    /// The credential files that were found in toolchains. No grant covers them.
    pub(super) credentials: Vec<PathBuf>,
    /// The directories that are allowed one entry at a time, because of something in them.
    pub(super) split_directories: Vec<PathBuf>,
    /// The symbolic links in those directories, and those through which the grants were found.
    pub(super) links: BTreeSet<PathBuf>,
}

/// Collects the grants, and the credential files to leave out of them.
pub(super) struct GrantCollector<'a> {
    checker: &'a PathChecker<'a>,
    grants: Vec<Grant>,
    credentials: Vec<PathBuf>,
}

impl<'a> GrantCollector<'a> {
    pub(super) fn new(checker: &'a PathChecker<'a>, grants: Vec<Grant>) -> Self {
        Self { checker, grants, credentials: Vec::new() }
    }

    /// Whether a grant so far allows `path`.
    ///
    /// A grant that contains the user's home does not count for paths in that home, because
    /// [`finish`](Self::finish) takes the home out of it.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let enclosing_home = self.checker.user_home().filter(|home| path.starts_with(home));
        self.grants.iter().any(|grant| {
            path.starts_with(&grant.path)
                && !enclosing_home.is_some_and(|home| home.starts_with(&grant.path))
        })
    }

    /// Allows reading `path`, unless it is missing, is already allowed, or could have been chosen by
    /// the agent.
    pub(super) fn allow_reading(&mut self, path: &Path, reason: GrantReason) {
        if let Some(real) = self.checker.resolve_trusted(path)
            && !self.covers(&real)
        {
            self.grants.push(Grant::new(real, PathAccess::Read, reason));
        }
    }

    /// Marks those of `names` that exist in `directory` as credentials.
    pub(super) fn exclude_credentials(&mut self, directory: &Path, names: &[&str]) {
        let existing = names.iter().map(|name| directory.join(name)).filter(|path| path.exists());
        self.credentials.extend(existing.filter_map(|path| path.canonicalize().ok()));
    }

    /// Takes the credentials, the hidden paths and the user's home out of every grant.
    pub(super) fn finish(self) -> DefaultGrants {
        let credentials = self.credentials.iter().map(PathBuf::as_path);
        let excluded: Vec<&Path> = credentials.chain(self.checker.off_limits()).collect();
        let mut output = DefaultGrants {
            grants: Vec::new(),
            credentials: self.credentials.clone(),
            split_directories: Vec::new(),
            links: self.checker.followed_links(),
        };
        // A link to a settings file was followed too, but the sandbox gets only a copy of that file.
        output.links.retain(|link| {
            link.canonicalize().is_ok_and(|target| {
                self.grants
                    .iter()
                    .any(|grant| grant.path.starts_with(&target) || target.starts_with(&grant.path))
            })
        });
        for grant in self.grants {
            if !self.checker.is_hidden(&grant.path) {
                grant.split_around(&excluded, &mut output);
            }
        }
        output
    }
}

impl Grant {
    pub(super) fn new(path: PathBuf, access: PathAccess, reason: GrantReason) -> Self {
        Self { path, access, reason }
    }

    /// Adds grants to `output` that together allow everything in this one except `excluded`.
    ///
    /// Landlock cannot deny a path inside an allowed tree, so a directory that contains an excluded
    /// path is allowed one entry at a time. Symbolic links get no grant, because Landlock checks only
    /// the path that a link leads to.
    fn split_around(self, excluded: &[&Path], output: &mut DefaultGrants) {
        if !excluded.iter().any(|excluded| excluded.starts_with(&self.path)) {
            output.grants.push(self);
        } else if !excluded.contains(&self.path.as_path()) {
            for entry in self.path.read_dir().into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|file_type| !file_type.is_symlink()) {
                    Self { path: entry.path(), ..self }.split_around(excluded, output);
                } else {
                    output.links.insert(entry.path());
                }
            }
            output.split_directories.push(self.path);
        }
    }
}

impl fmt::Display for GrantReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::System => f.write_str("the system"),
            Self::Device => f.write_str("a device"),
            Self::SharedMemory => f.write_str("shared memory"),
            Self::Certificates => f.write_str("certificates"),
            Self::Installation => f.write_str("the program's installation"),
            Self::SearchPath => f.write_str("a program on the PATH"),
            Self::Settings => f.write_str("your settings"),
            Self::Toolchain(name) => write!(f, "toolchain: {name}"),
            Self::Cache(name) => write!(f, "cache: {name}"),
            Self::GitDirectory => f.write_str("the workspace's git directory"),
        }
    }
}
