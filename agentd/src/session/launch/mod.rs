//! Starts a session's agent in a new sandbox.

mod diagnose;
mod repository;

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
};

use agentd_adapters::{Adapter, Invocation, Profile, Start};
use agentd_sandbox::{Network, Policy, SandboxPlan, base_environment, find_program, resolve_user};
use agentd_types::{ApiError, Options, Result, ResumeState, Spec};

use super::{
    Host, Live, Variables,
    error::Error,
    host::{Places, remove},
    tenure::Tenure,
};
use crate::{
    disk::unblock,
    process::{ProcessSpec, Sandbox, SpawnedProcess},
    profiles,
    state_dir::create_private,
};

pub use self::{
    diagnose::{Check, Diagnosis, diagnose},
    repository::Repository,
};

/// An agent that has been spawned.
pub struct Agent {
    pub live: Arc<Live>,
    pub child: SpawnedProcess,
    pub protocol: Box<dyn Adapter>,
    pub profile: Arc<Profile>,
    pub start: Start,
}

/// A start that has passed every check that needs no process.
pub struct Launch {
    host: Arc<Host>,
    places: Places,
    plan: SandboxPlan,
    /// The user and group of `--run-as`.
    pub owner: Option<(u32, u32)>,
    pub command: ProcessSpec,
    agent_env: Vec<(OsString, OsString)>,
    options: Options,
    /// The provider variables that are set.
    pub providers: Vec<String>,
    /// The agent can come by a model, or needs none.
    pub has_model: bool,
    protocol: Box<dyn Adapter>,
    profile: Arc<Profile>,
    start: Start,
}

/// What a start depends on.
#[derive(Clone)]
pub struct Setting {
    pub host: Arc<Host>,
    pub spec: Spec,
    pub places: Places,
    pub workspace: PathBuf,
    pub variables: Variables,
    pub start: Start,
    pub captures: ResumeState,
}

impl Setting {
    /// Changes nothing, so that a refusal leaves nothing behind.
    pub async fn check(self) -> Result<Launch> {
        unblock(move || self.check_blocking()).await
    }

    fn check_blocking(self) -> Result<Launch> {
        let Self { spec, places, workspace, start, .. } = &self;
        let profile = self.host.profiles.get(&spec.profile)?;
        profile.check(spec.mode, &spec.options, &spec.command)?;
        let is_cut_off =
            spec.policy.network == Some(Network::Off) && spec.policy.allow_hosts.is_empty();
        if profile.needs_network() && is_cut_off {
            let message = format!("--network off would cut {} off from its model", profile.name());
            return Err(ApiError::invalid(
                message,
                "List the model's host with --allow-host instead.",
            ));
        }
        if *workspace != places.managed_workspace {
            check_apart(workspace, &self.host)?;
        }
        let launch = profile.launch(&Invocation {
            mode: spec.mode,
            start: *start,
            command: &spec.command,
            options: &spec.options,
            resume_state: &self.captures,
            home: &places.home,
            workspace,
        })?;
        let env = self.environment(&profile, launch.env)?;
        let cwd = workspace.join(&spec.cwd).components().collect::<PathBuf>();
        // A path may name a file that the wake has yet to restore.
        let program = if launch.program.as_encoded_bytes().contains(&b'/') {
            cwd.join(&launch.program)
        } else {
            let path = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
            find_program(&launch.program, path, &cwd).ok_or_else(|| {
                let message = format!("cannot find the program {:?} on the PATH", launch.program);
                ApiError::invalid(message, profile.install_advice())
            })?
        };
        profiles::check_installed_version(&profile, &program)?;

        let mut plan = SandboxPlan::new(spec.policy.clone(), workspace.clone());
        (plan.home, plan.tmp) = (Some(places.home.clone()), Some(places.tmp.clone()));
        (plan.hidden, plan.programs) = (self.host.settings.hidden.clone(), vec![program.clone()]);
        plan.search_path = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        plan.check()?;
        let is_set =
            |name: &&String| env.get(OsStr::new(name)).is_some_and(|value| !value.is_empty());
        let providers: Vec<_> =
            profile.provider_variables().into_iter().flatten().filter(is_set).cloned().collect();
        // A variable that the user chose may be the key to a provider that the profile does not know.
        let is_key = |name: &str| name.ends_with("_KEY") || name.ends_with("_TOKEN");
        let has_model = profile.provider_variables().is_none()
            || !providers.is_empty()
            || env
                .iter()
                .any(|(name, value)| name.to_str().is_some_and(is_key) && !value.is_empty())
            || self
                .host
                .settings
                .real_home
                .as_ref()
                .is_some_and(|home| profiles::has_provider_file(&profile, home));
        let command = ProcessSpec {
            program,
            args: launch.args,
            env: env.into_iter().collect(),
            cwd,
            terminal: None,
        };
        let protocol = profile.adapter(spec.mode, *start, self.captures.clone(), &places.home);
        let owner = owner_of(&spec.policy)?;
        let (host, places) = (self.host.clone(), places.clone());
        let options = spec.options.clone();
        Ok(Launch {
            host,
            places,
            plan,
            owner,
            command,
            agent_env: launch.agent_env,
            options,
            providers,
            has_model,
            protocol,
            profile,
            start: *start,
        })
    }

    /// The agent's whole environment. Later sources win.
    fn environment(
        &self,
        profile: &Profile,
        from_profile: Vec<(OsString, OsString)>,
    ) -> Result<BTreeMap<OsString, OsString>> {
        let Variables { named, ambient } = &self.variables;
        let lacking = self.spec.variables.iter().filter(|name| !named.contains_key(*name));
        let lacking: Vec<_> = lacking.map(String::as_str).collect();
        if !lacking.is_empty() {
            return Err(Error::MissingVariables(lacking.join(", ")).into());
        }
        let mut all: BTreeMap<_, _> = base_environment().into_iter().collect();
        let always = ["PATH"].into_iter().chain(self.spec.terminal.map(|_| "TERM"));
        for name in profile.passed_variables().iter().map(String::as_str).chain(always) {
            let value = ambient.get(name).map(OsString::from).or_else(|| env::var_os(name));
            all.extend(value.map(|value| (name.into(), value)));
        }
        all.insert("HOME".into(), self.places.home.clone().into());
        all.insert("TMPDIR".into(), self.places.tmp.clone().into());
        all.extend(from_profile);
        if let Some(name) = &self.spec.environment {
            let variables = self.host.catalog.environment(name)?;
            all.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        }
        let asked_for = named.iter().filter(|(name, _)| self.spec.variables.contains(name));
        all.extend(asked_for.map(|(name, value)| (name.into(), value.into())));
        Ok(all)
    }
}

pub fn owner_of(policy: &Policy) -> Result<Option<(u32, u32)>> {
    Ok(policy.run_as.as_deref().map(resolve_user).transpose()?)
}

/// Even an unconfined session must not checkpoint or restore over the daemon's own files.
pub fn check_apart(workspace: &Path, host: &Host) -> Result<()> {
    let overlaps = |own: &&PathBuf| own.starts_with(workspace) || workspace.starts_with(own);
    match host.settings.hidden.iter().find(overlaps) {
        None => Ok(()),
        // Moving the daemon's files would not help: confinement refuses the home too.
        Some(_) if host.settings.real_home.as_deref() == Some(workspace) => Err(ApiError::invalid(
            format!("the workspace {} is your whole home directory", workspace.display()),
            "Go to a project's directory, or name one with -C.",
        )),
        Some(own) => Err(ApiError::invalid(
            format!(
                "the workspace {} overlaps the daemon's {}",
                workspace.display(),
                own.display()
            ),
            "Choose a narrower workspace with -C, or move that path (such as --state-dir, --store or --token-file) out of it.",
        )),
    }
}

impl Launch {
    /// Makes the session's directories ready, and starts a sandbox around them.
    pub async fn start_sandbox(mut self) -> Result<(Self, Sandbox)> {
        remove(&self.places.tmp).await?;
        let launch = unblock(move || self.furnish().map(|()| self)).await?;
        let sandbox = Sandbox::start(launch.plan.clone()).await?;
        Ok((launch, sandbox))
    }

    fn furnish(&mut self) -> Result<()> {
        let Places { home, tmp, managed_workspace, .. } = &self.places;
        let managed = Some(managed_workspace).filter(|managed| **managed == self.plan.workspace);
        for directory in [home, tmp].into_iter().chain(managed) {
            create_private(directory)?;
            if let Some(owner) = self.owner {
                self.host.state.hand_over(directory, owner)?;
            }
        }
        let real_home = self.host.settings.real_home.as_deref();
        profiles::prepare_home(&self.profile, &self.options, real_home, home)?;
        self.command.args.extend(self.profile.arguments_for_files(
            &self.plan.workspace,
            home,
            Path::is_file,
        )?);
        let mut caches = self.plan.prepare_home()?;
        caches.retain(|(name, _)| self.command.env.iter().all(|(set, _)| set != name));
        self.command.env.extend(caches);
        Ok(())
    }

    pub async fn spawn(self, tenure: &mut Tenure) -> Result<Agent> {
        tenure.has_unsaved_files = true;
        let (Self { mut command, agent_env, protocol, profile, start, .. }, sandbox) =
            self.start_sandbox().await?;
        command.terminal = tenure.summary().terminal;
        let env = [agent_env, command.env.clone()].concat();
        let child = match sandbox.spawn(ProcessSpec { env, ..command.clone() }).await {
            Ok(child) => child,
            Err(error) => {
                sandbox.kill_all().await;
                return Err(error.into());
            }
        };
        let pid = child.process.pid();
        tracing::info!(pid, tier = %sandbox.report().tier, "agent started");
        tenure.status.send_modify(|status| {
            (status.pid, status.summary.exit_code) = (Some(pid), None);
            status.summary.confinement = Some(sandbox.report().clone());
        });
        let live = Arc::new(Live::new(tenure, sandbox, command, child.terminal.clone()));
        Ok(Agent { live, child, protocol, profile, start })
    }
}
