//! A named directory to capture or restore, and the paths in it to leave alone.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};

use crate::format::Limit;
use crate::{Error, Result};

/// A directory and the name that it has in a tree. The path may lead through links; no link
/// under it is followed.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    pub(crate) owner: Option<(u32, u32)>,
    patterns: Vec<Pattern>,
    matcher: Arc<GlobSet>,
}

#[derive(Clone, Debug, PartialEq)]
struct Pattern {
    glob: globset::Glob,
    only_directories: bool,
    negated: bool,
}

impl Root {
    /// A root from which nothing is excluded.
    pub fn new(name: &str, path: impl Into<PathBuf>) -> Self {
        let (owner, patterns, matcher) = Default::default();
        Self { name: name.into(), path: path.into(), owner, patterns, matcher }
    }

    /// Makes a restore give the directory and all in it to this user and group, which takes root.
    /// A checkpoint records no owners, so by default they are the restoring process's.
    #[must_use]
    pub fn owned_by(self, owner: Option<(u32, u32)>) -> Self {
        Self { owner, ..self }
    }

    /// Adds patterns for paths that a capture leaves out and a restore leaves in place.
    ///
    /// As in `.gitignore`, a pattern with a slash at its start or in its middle is relative to
    /// the root and any other matches at any depth, a slash at the end matches only directories,
    /// and a leading `!` takes back an earlier pattern.
    pub fn exclude(mut self, globs: &[String]) -> Result<Self> {
        Limit::GLOBS.check(self.patterns.len() + globs.len())?;
        for glob in globs {
            self.patterns.push(Pattern::parse(glob)?);
        }
        let matcher =
            GlobSet::new(self.patterns.iter().map(|pattern| &pattern.glob)).map_err(|error| {
                Error::invalid(format!("cannot use the excluded patterns: {error}"))
            })?;
        self.matcher = Arc::new(matcher);
        Ok(self)
    }

    /// Whether the entry `name` of the directory at the relative path `parent` is excluded.
    pub(crate) fn excludes(&self, parent: &[u8], name: &[u8], is_directory: bool) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let path = crate::disk::join(parent, name);
        let matches = self.matcher.matches(OsStr::from_bytes(&path));
        let applies = |number: &usize| is_directory || !self.patterns[*number].only_directories;
        matches.into_iter().filter(applies).max().is_some_and(|last| !self.patterns[last].negated)
    }

    pub(crate) fn excludes_the_same(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }

    pub(crate) fn check_all(roots: &[Self]) -> Result<()> {
        Limit::ROOTS.check(roots.len())?;
        let mut names = HashSet::new();
        for Self { name, .. } in roots {
            Limit::NAME.check(name.len())?;
            if !names.insert(name) {
                return Err(Error::invalid(format!("two roots are named {name:?}; rename one")));
            }
        }
        Ok(())
    }
}

impl Pattern {
    fn parse(text: &str) -> Result<Self> {
        Limit::NAME.check(text.len())?;
        let refuse =
            |why: &dyn std::fmt::Display| Error::invalid(format!("cannot exclude {text:?}: {why}"));
        let (negated, rest) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let only_directories = rest.ends_with('/');
        let rest = rest.trim_end_matches('/');
        let depth = if rest.contains('/') { "" } else { "**/" };
        let rest = rest.trim_start_matches("./").trim_start_matches('/');
        if rest.is_empty() {
            return Err(refuse(&"the pattern names nothing"));
        }
        let glob = GlobBuilder::new(&format!("{depth}{rest}")).literal_separator(true).build();
        Ok(Self { glob: glob.map_err(|error| refuse(error.kind()))?, only_directories, negated })
    }
}
