//! Applies a policy to one workspace. It refuses a policy that cannot be enforced, and otherwise
//! works out the exact rules and mounts.
//!
//! A sandbox may reach two sets of paths: those that the caller asks for ([`requested`]), and those
//! that every sandbox gets ([`defaults`]).

mod caches;
mod cargo;
mod defaults;
mod denials;
mod explain;
mod file_prefix;
mod git;
mod grant;
mod inputs;
mod installation;
mod java;
mod lookup;
mod mounts;
mod options;
mod package_settings;
mod path_checker;
mod private_home;
mod requested;
mod settings_copy;
mod toolchains;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::denials::{SEARCHED_BYTES, denied_paths};
pub use self::explain::{Decision, Explanation};
pub use self::git::{GIT_SETTINGS, GitPrograms, origin_url};
use self::inputs::PlanInputs;
use self::lookup::real_path;
pub use self::private_home::PreparedHome;
use self::requested::RequestedPath;
use crate::confine::mounts::{Mount, MountKind};
use crate::confine::{Confinement, PathRule};
use crate::{Error, Policy, Tier, host};

/// A policy, and the directories of the one sandbox to which it applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxPlan {
    /// What the user asks for.
    pub policy: Policy,
    /// The directory to work in, which is writable.
    pub workspace: PathBuf,
    /// The private home, which is writable.
    pub home: Option<PathBuf>,
    /// The private temporary directory, which is writable.
    pub tmp: Option<PathBuf>,
    /// Paths that the sandbox must not reach, in addition to the user's home. No allowed path may
    /// contain one of them. Only the three directories above may be inside one.
    pub hidden: Vec<PathBuf>,
    /// The absolute paths of programs whose installation must be readable.
    pub programs: Vec<PathBuf>,
    /// The `PATH` in which `#!/usr/bin/env` looks for those programs' interpreters. It defaults to
    /// this process's.
    pub search_path: OsString,
    /// The variables that the sandbox is given. A setting that only refers to one of them is copied.
    pub variable_names: Vec<OsString>,
}

impl SandboxPlan {
    /// A plan with no private directories, hidden paths or programs.
    pub fn new(policy: Policy, workspace: PathBuf) -> Self {
        Self {
            policy,
            workspace,
            home: None,
            tmp: None,
            hidden: Vec::new(),
            programs: Vec::new(),
            search_path: host::search_path(),
            variable_names: Vec::new(),
        }
    }

    /// Makes every check that is possible without starting anything. The policy's paths must exist,
    /// but the workspace and the private directories need not.
    pub fn check(&self) -> Result<(), Error> {
        options::initial_confinement(&self.policy)?;
        requested::paths(&self.inputs()).map(drop)
    }

    /// Checks the plan, and returns the confinement to apply.
    pub fn resolve(&self) -> Result<Confinement, Error> {
        let mut confinement = options::initial_confinement(&self.policy)?;
        let inputs = self.inputs();
        let requested = requested::paths(&inputs)?;
        for RequestedPath { role, path } in &requested {
            path.metadata().map_err(|cause| role.error(path.clone(), cause))?;
        }
        if let Some(user) = &mut confinement.run_as {
            user.directories = inputs.own_directories().map(Into::into).collect();
        }
        if self.policy.no_sandbox {
            return Ok(confinement);
        }

        let rules = path_rules(&inputs, requested);
        if let Ok(namespaces) = &mut confinement.namespaces {
            namespaces.mounts = mounts::list(&inputs, &rules, confinement.run_as.as_ref());
            let is_moved = |mount: &Mount| matches!(mount.kind, MountKind::MovedFrom(_));
            if namespaces.mounts.iter().any(is_moved) {
                namespaces.moved_tmp = self.tmp.clone().map(Into::into);
            }
        }
        Ok(Confinement { rules, ..confinement })
    }

    /// Calls [`resolve`](Self::resolve), and makes the `--run-as` user the owner of the private
    /// directories.
    pub fn prepare(&self) -> Result<Confinement, Error> {
        let confinement = self.resolve()?;
        if let Some(user) = &confinement.run_as {
            for directory in self.home.iter().chain(&self.tmp) {
                user.chown(directory)?;
            }
        }
        Ok(confinement)
    }

    /// Sets up the private home, which must exist. Call it before each start, because the result
    /// depends on the machine.
    pub fn prepare_home(&self) -> Result<PreparedHome, Error> {
        let Some(home) = &self.home else { return Ok(PreparedHome::default()) };
        private_home::prepare(home, &self.inputs(), || true)
    }

    /// Like [`prepare_home`](Self::prepare_home), for a home that lasts for only one command.
    ///
    /// Such a home has a different path in every run, and cargo rebuilds a dependency whose path has
    /// changed. So cargo is sent through this home only if the project is seen to need that.
    pub(crate) fn prepare_temporary_home(&self) -> Result<PreparedHome, Error> {
        let Some(home) = &self.home else { return Ok(PreparedHome::default()) };
        private_home::prepare(home, &self.inputs(), || cargo::has_git_dependency(&self.workspace))
    }

    /// Says what a sandbox in this tier may do with `path`. A relative path starts at the workspace.
    pub fn explain_in_tier(&self, path: &Path, tier: Tier) -> Result<Explanation, Error> {
        let inputs = self.inputs();
        let mut mounts = Vec::new();
        if tier == Tier::Namespace {
            let rules = path_rules(&inputs, requested::paths(&inputs)?);
            mounts = mounts::list(&inputs, &rules, None);
        }
        self.explain(&self.workspace.join(path), &mounts)
    }

    /// Says what the sandbox denies of a path that a command has complained of, and which flag allows
    /// it. Returns `None` if the sandbox is unlikely to be the cause.
    pub fn describe_denial(&self, path: &str, tier: Tier) -> Option<String> {
        denials::describe(&self.explain_in_tier(path.as_ref(), tier).ok()?, &self.inputs())
    }

    /// Says what a sandbox with these mounts may do with `path`. The base tier has no mounts.
    pub(crate) fn explain(&self, path: &Path, mounts: &[Mount]) -> Result<Explanation, Error> {
        explain::explain(&self.inputs(), path, mounts)
    }

    fn inputs(&self) -> PlanInputs<'_> {
        PlanInputs {
            policy: &self.policy,
            workspace: &self.workspace,
            home: self.home.as_deref(),
            programs: &self.programs,
            search_path: &self.search_path,
            variable_names: &self.variable_names,
            real_workspace: real_path(&self.workspace),
            real_private_home: self.home.as_deref().map(real_path),
            real_tmp: self.tmp.as_deref().map(real_path),
            hidden: self.hidden.iter().map(|path| real_path(path)).collect(),
            user_home: host::user_home().map(|home| real_path(&home)),
        }
    }
}

fn path_rules(inputs: &PlanInputs, requested: Vec<RequestedPath>) -> Vec<PathRule> {
    let grants = defaults::find(inputs).grants.into_iter();
    let by_default = grants.map(|grant| PathRule::optional(grant.path, grant.access));
    let required = |RequestedPath { role, path }| PathRule::required(path, role.access());
    by_default.chain(requested.into_iter().map(required)).collect()
}
