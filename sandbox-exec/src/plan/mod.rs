//! Applies a policy to one workspace: refuses what cannot hold, and works out the rules.

mod caches;
mod cargo;
mod defaults;
mod furnish;
mod git;
mod installation;
mod lookup;
mod mounts;
mod options;
pub(crate) mod toolchains;
mod why;

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

pub use self::git::GIT_SETTINGS;
use crate::confine::mounts::Kind;
use crate::confine::{Access, Confinement, Rule};
use crate::environment::{real_home, search_path};
use crate::{Error, Policy};

const WORKSPACE: &str = "the workspace";

/// A policy, and the directories of the one sandbox to which it applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxPlan {
    /// What is asked for.
    pub policy: Policy,
    /// The directory to work in, which is writable.
    pub workspace: PathBuf,
    /// The private home, which is writable.
    pub home: Option<PathBuf>,
    /// The private temporary directory, which is writable.
    pub tmp: Option<PathBuf>,
    /// Paths that must be unreachable, as the real home always is. The three directories above
    /// may lie in one; nothing else that is allowed may, and nothing may contain one.
    pub hidden: Vec<PathBuf>,
    /// Absolute paths of programs whose installation must be readable.
    pub programs: Vec<PathBuf>,
    /// The `PATH` in which `#!/usr/bin/env` finds their interpreters. At first, this process's.
    pub search_path: OsString,
}

/// A path that the caller asked for, with its links resolved.
struct Asked {
    role: &'static str,
    path: PathBuf,
    access: Access,
}

impl SandboxPlan {
    /// A plan with no private directories, hidden paths or programs.
    pub fn new(policy: Policy, workspace: PathBuf) -> Self {
        let (hidden, programs, search_path) = (Vec::new(), Vec::new(), search_path());
        Self { policy, workspace, home: None, tmp: None, hidden, programs, search_path }
    }

    /// Refuses whatever can be refused without starting anything. The policy's paths must exist,
    /// but the workspace and the private directories need not.
    pub fn check(&self) -> Result<(), Error> {
        options::confinement(&self.policy)?;
        self.asked().map(drop)
    }

    /// Checks the plan, and returns the confinement to apply.
    #[doc(hidden)]
    pub fn resolve(&self) -> Result<Confinement, Error> {
        let mut confinement = options::confinement(&self.policy)?;
        let asked = self.asked()?;
        for Asked { role, path, .. } in &asked {
            path.metadata().map_err(|cause| Error::Path { role, path: path.clone(), cause })?;
        }
        if let Some(user) = &mut confinement.user {
            let directories = [&self.workspace].into_iter().chain(&self.home).chain(&self.tmp);
            user.directories = directories.map(|path| real_path(path).into()).collect();
        }
        if self.policy.no_sandbox {
            return Ok(confinement);
        }
        let hidden = self.hidden_paths();
        let mut rules = defaults::rules(self, &hidden);
        rules.extend(asked.into_iter().map(|asked| Rule::required(asked.path, asked.access)));
        if let Ok(layout) = &mut confinement.namespaces {
            layout.mounts = mounts::list(self, &rules, &hidden, confinement.user.as_ref());
            let is_moved = layout.mounts.iter().any(|mount| matches!(mount.kind, Kind::Moved(_)));
            layout.moved_tmp = self.tmp.clone().filter(|_| is_moved).map(Into::into);
        }
        Ok(Confinement { rules, ..confinement })
    }

    /// Does what [`resolve`](Self::resolve) does, and gives the private directories to the
    /// policy's user.
    #[doc(hidden)]
    pub fn prepare(&self) -> Result<Confinement, Error> {
        let confinement = self.resolve()?;
        if let Some(user) = &confinement.user {
            self.home.iter().chain(&self.tmp).try_for_each(|path| user.take_over(path))?;
        }
        Ok(confinement)
    }

    /// Every path that was asked for, none of which exposes a hidden one.
    fn asked(&self) -> Result<Vec<Asked>, Error> {
        let (own, listed) = (self.own_directories(), self.policy_paths()?);
        let hidden = self.hidden_paths();
        let home = real_home().filter(|_| !self.policy.no_sandbox).map(|home| real_path(&home));
        for Asked { role, path, .. } in own.iter().chain(&listed) {
            if let Some(hidden) = home.iter().chain(&hidden).find(|each| each.starts_with(path)) {
                let (path, hidden) = (path.clone(), hidden.clone());
                return Err(Error::ContainsHidden { role, path, hidden });
            }
        }
        for Asked { role, path, .. } in &listed {
            let is_own = own.iter().any(|own| path.starts_with(&own.path));
            if let Some(hidden) = hidden.iter().find(|each| !is_own && path.starts_with(each)) {
                let (path, hidden) = (path.clone(), hidden.clone());
                return Err(Error::InsideHidden { role, path, hidden });
            }
        }
        Ok(own.into_iter().chain(listed).collect())
    }

    fn own_directories(&self) -> Vec<Asked> {
        let directories = [
            (WORKSPACE, Some(&self.workspace)),
            ("the private home", self.home.as_ref()),
            ("the temporary directory", self.tmp.as_ref()),
        ];
        let asked = |(role, path): (_, Option<&PathBuf>)| {
            Some(Asked { role, path: real_path(path?), access: Access::Write })
        };
        directories.into_iter().filter_map(asked).collect()
    }

    fn policy_paths(&self) -> Result<Vec<Asked>, Error> {
        let read = self.policy.read.iter().map(|path| ("the --read path", path, Access::Read));
        let write = self.policy.write.iter().map(|path| ("the --write path", path, Access::Write));
        let workspace = real_path(&self.workspace);
        let mut asked = Vec::new();
        for (role, given, access) in read.chain(write) {
            let given = self.workspace.join(given);
            // What lies in the workspace is allowed already. Following a link there would let one
            // run of an agent choose what the next may reach.
            let climbs = given.components().any(|part| part == Component::ParentDir);
            let is_inside =
                !climbs && (given.starts_with(&self.workspace) || given.starts_with(&workspace));
            match given.canonicalize() {
                Ok(_) if is_inside => {}
                Ok(path) => asked.push(Asked { role, path, access }),
                Err(_) if is_inside && !workspace.exists() => {}
                Err(cause) => return Err(Error::Path { role, path: given, cause }),
            }
        }
        Ok(asked)
    }

    fn hidden_paths(&self) -> Vec<PathBuf> {
        self.hidden.iter().map(|path| real_path(path)).collect()
    }
}

/// Resolves the links in as much of a path as exists.
fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve = |existing: &Path| {
        let mut real = existing.canonicalize().ok()?;
        for part in path.strip_prefix(existing).ok()?.components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                name => real.push(name),
            }
        }
        Some(real)
    };
    let real = lookup::if_real(&path).or_else(|| path.ancestors().find_map(resolve));
    real.unwrap_or(path)
}
