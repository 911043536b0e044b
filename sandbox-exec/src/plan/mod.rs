//! Applies a policy to one workspace. It refuses a policy that cannot be enforced, and otherwise
//! works out the exact rules and mounts.
//!
//! A sandbox may reach two sets of paths: those that the caller asks for ([`requested`]), and those
//! that every sandbox gets ([`defaults`]).

mod caches;
mod candidates;
mod cargo;
mod defaults;
mod denials;
mod explain;
mod file_prefix;
mod fixed_paths;
mod git;
mod grant;
mod home_directory;
mod inputs;
mod installation;
mod java;
mod lookup;
mod mount_points;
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

pub use self::denials::{Complaint, SEARCHED_BYTES, find_complaints};
pub use self::explain::{Decision, Explanation};
pub use self::fixed_paths::{FIXED_HOME, FIXED_WORKSPACE};
pub use self::git::{GIT_SETTINGS, GitPrograms, origin_url};
use self::grant::DefaultGrants;
pub use self::inputs::FixedPaths;
use self::inputs::PlanInputs;
use self::lookup::real_path;
pub use self::private_home::PreparedHome;
use self::requested::RequestedPath;
use crate::confine::mounts::Mount;
use crate::confine::{Confinement, PathRule};
use crate::{Error, Policy, ProxyNeeds, Tier, host};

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
    /// Without this, the workspace and the private home are where the host has them.
    pub fixed_paths: Option<FixedPaths>,
    /// Asks for a proxy even if the policy lists no host.
    pub proxy: Option<ProxyNeeds>,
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
            fixed_paths: None,
            proxy: None,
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
        confinement.proxy.clone_from(&self.proxy);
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

        let defaults = defaults::find(&inputs);
        let rules = path_rules(&defaults, requested);
        if let Ok(namespaces) = &mut confinement.namespaces {
            namespaces.mounts =
                mounts::list(&inputs, &rules, &defaults, confinement.run_as.as_ref());
        }
        Ok(Confinement { rules, tmp: self.tmp.clone().map(Into::into), ..confinement })
    }

    /// Calls [`resolve`](Self::resolve), makes the `--run-as` user the owner of the private
    /// directories, and makes the mount points in the private home.
    pub fn prepare(&self) -> Result<Confinement, Error> {
        let mut confinement = self.resolve()?;
        if self
            .home
            .as_ref()
            .is_some_and(|home| mount_points::are_outdated(home, confinement.mounts()))
        {
            // The plan may have taken an outdated mount point for one of the session's own files, so it is
            // made again once those are gone.
            self.remove_mount_points()?;
            confinement = self.resolve()?;
        }
        if let Some(user) = &confinement.run_as {
            for directory in self.home.iter().chain(&self.tmp) {
                user.chown(directory)?;
            }
        }
        if let Some(home) = &self.home {
            mount_points::create(home, confinement.mounts())
                .map_err(private_home::error_in(home))?;
        }
        Ok(confinement)
    }

    /// Removes the mount points that [`prepare`](Self::prepare) has left in the private home. Call it
    /// after a start that has got no namespaces.
    pub fn remove_mount_points(&self) -> Result<(), Error> {
        let Some(home) = &self.home else { return Ok(()) };
        mount_points::remove(home).map_err(private_home::error_in(home))
    }

    /// Copies the user's settings to the private home, which must exist. Call it before each start,
    /// because the result depends on the machine.
    pub fn prepare_home(&self) -> Result<PreparedHome, Error> {
        let Some(home) = &self.home else { return Ok(PreparedHome::default()) };
        let proxies_node = self
            .proxy
            .as_ref()
            .map_or(!self.policy.allow_hosts.is_empty(), |needs| needs.is_for_every_tool);
        private_home::copy_settings(home, &self.inputs(), proxies_node)
    }

    /// Returns the variables that point tools to the shared caches, in a sandbox that has the private
    /// home at `home_in_sandbox`. It may make links in that home.
    pub fn share_caches(&self, home_in_sandbox: &Path) -> Result<Vec<(OsString, OsString)>, Error> {
        let Some(home) = &self.home else { return Ok(Vec::new()) };
        private_home::share_caches(home, home_in_sandbox, &self.inputs(), || true)
    }

    /// Like [`share_caches`](Self::share_caches), for a home that lasts for only one command.
    ///
    /// Such a home has a different path in every run, and cargo rebuilds a dependency whose path has
    /// changed. So cargo is sent through this home only if the project is seen to need that.
    pub(crate) fn share_caches_with_temporary_home(
        &self,
    ) -> Result<Vec<(OsString, OsString)>, Error> {
        let Some(home) = &self.home else { return Ok(Vec::new()) };
        private_home::share_caches(home, home, &self.inputs(), || {
            cargo::has_git_dependency(&self.workspace)
        })
    }

    /// Says what a sandbox in this tier may do with `path`, which is as its processes would name it. A
    /// relative path starts at the workspace.
    pub fn explain_in_tier(&self, path: &Path, tier: Tier) -> Result<Explanation, Error> {
        if tier != Tier::Namespace {
            return self.explain(&self.workspace.join(path), &[]);
        }
        let inputs = self.inputs();
        let defaults = defaults::find(&inputs);
        let rules = path_rules(&defaults, requested::paths(&inputs)?);
        let mounts = mounts::list(&inputs, &rules, &defaults, None);
        let unmoved = PlanInputs { fixed_paths: None, ..inputs };
        let unmoved_mounts = mounts::list(&unmoved, &rules, &defaults, None);
        explain::explain_with_fixed_paths(&unmoved, path, &mounts, &unmoved_mounts)
    }

    /// Says what the sandbox denies of a path that a command has complained of, and which flag allows
    /// it. Returns `None` if the sandbox is unlikely to be the cause.
    pub fn describe_denial(&self, complaint: &Complaint, tier: Tier) -> Option<String> {
        let path = Path::new(&complaint.path);
        // Only a mount makes a path seem to be missing.
        if complaint.is_missing && (tier != Tier::Namespace || !self.workspace.join(path).exists())
        {
            return None;
        }
        let explanation = self.explain_in_tier(path, tier).ok()?;
        if complaint.is_missing && explanation.read.allowed {
            return None;
        }
        denials::describe(complaint, &explanation, &self.inputs())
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
            fixed_paths: self.fixed_paths.as_ref(),
            real_workspace: real_path(&self.workspace),
            real_private_home: self.home.as_deref().map(real_path),
            real_tmp: self.tmp.as_deref().map(real_path),
            hidden: self.hidden.iter().map(|path| real_path(path)).collect(),
            user_home: host::user_home().map(|home| real_path(&home)),
        }
    }
}

fn path_rules(defaults: &DefaultGrants, requested: Vec<RequestedPath>) -> Vec<PathRule> {
    let by_default =
        defaults.grants.iter().map(|grant| PathRule::optional(grant.path.clone(), grant.access));
    let required = |RequestedPath { role, path }| PathRule::required(path, role.access());
    by_default.chain(requested.into_iter().map(required)).collect()
}
