//! Checks that an agent can start, and prepares its directories and its sandbox.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
};

use agentd_adapters::{
    APPROVE_OPTION, Adapter, GATE_OPTION, Invocation, LaunchMode, Profile, Start,
};
use agentd_sandbox::{SandboxPlan, find_program, resolve_user};
use agentd_types::{ApiError, Mode, Network, Options, Policy, Result, ResumeState, Spec};

use super::{environment, gate::saves_steps};
use crate::{
    disk::unblock,
    process::{ProcessSpec, Sandbox},
    profiles::{self, HomeReport},
    session::{
        context::{DaemonContext, SessionPaths, SessionSettings, remove_tree},
        handle::Variables,
    },
    state_dir::create_private,
};

/// Everything that one start of an agent depends on.
#[derive(Clone)]
pub struct LaunchSpec {
    pub context: Arc<DaemonContext>,
    pub spec: Spec,
    pub paths: SessionPaths,
    pub workspace: PathBuf,
    pub variables: Variables,
    pub start: Start,
    pub resume_state: ResumeState,
}

impl LaunchSpec {
    /// The start of a plain command in the agent's directories, as its user and under its policy.
    pub fn for_command(&self, command: impl IntoIterator<Item = OsString>) -> Self {
        let spec = Spec {
            mode: Mode::Print,
            profile: "plain".into(),
            terminal: None,
            options: Options::new(),
            command: command.into_iter().collect(),
            ..self.spec.clone()
        };
        Self { spec, ..self.clone() }
    }

    /// The directory in which the agent starts.
    fn cwd(&self) -> PathBuf {
        self.workspace.join(&self.spec.cwd).components().collect()
    }

    fn invocation<'a>(&'a self, cwd: &'a Path) -> Invocation<'a> {
        Invocation {
            mode: LaunchMode::of(&self.spec),
            start: self.start,
            command: &self.spec.command,
            options: &self.spec.options,
            resume_state: &self.resume_state,
            home: &self.paths.home,
            workspace: &self.workspace,
            cwd,
        }
    }
}

/// A sandbox whose directories are ready, and the process to spawn in it.
pub struct StartedSandbox {
    pub sandbox: Sandbox,
    pub command: ProcessSpec,
    pub home: HomeReport,
}

/// A start that has passed every check that needs no process.
pub struct Launch {
    spec: LaunchSpec,
    profile: Arc<Profile>,
    plan: SandboxPlan,
    command: ProcessSpec,
    agent_only_env: Vec<(OsString, OsString)>,
    run_as: Option<(u32, u32)>,
    provider_variables: Vec<String>,
    has_model: bool,
}

impl Launch {
    /// Runs the checks. This changes nothing, so a refusal leaves nothing behind.
    pub async fn check(spec: LaunchSpec) -> Result<Self> {
        unblock(move || Self::check_blocking(spec)).await
    }

    fn check_blocking(mut launch_spec: LaunchSpec) -> Result<Self> {
        let spec = &mut launch_spec.spec;
        let profile = launch_spec.context.profiles().get(&spec.profile)?;
        if saves_steps(spec, profile.capabilities(LaunchMode::of(spec)))
            && !spec.options.contains_key(APPROVE_OPTION)
        {
            spec.options.insert(GATE_OPTION.into(), String::new());
        }
        let LaunchSpec { context, spec, paths, workspace, variables, .. } = &launch_spec;
        let settings = context.settings();
        profile.check(LaunchMode::of(spec), &spec.options, &spec.command)?;
        if spec.command.is_empty() {
            check_can_reach_model(&profile, &spec.policy)?;
        }
        if *workspace != paths.managed_workspace {
            check_no_overlap(workspace, settings)?;
        }

        let cwd = launch_spec.cwd();
        let invocation = profile.launch(&launch_spec.invocation(&cwd))?;
        let env = environment::build(context, spec, paths, variables, &profile, invocation.env)?;
        let search_path = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
        let program = locate_program(&invocation.programs, search_path, &cwd, &profile)?;
        profiles::check_installed_version(&profile, &program)?;

        let mut plan = SandboxPlan::new(spec.policy.clone(), workspace.clone());
        plan.home = Some(paths.home.clone());
        plan.tmp = Some(paths.tmp.clone());
        plan.hidden = settings.hidden.clone();
        plan.programs = vec![program.clone()];
        plan.search_path = search_path.unwrap_or_default().to_owned();
        plan.variable_names = env.keys().cloned().collect();
        plan.check()?;

        let provider_variables = environment::provider_variables(&env, &profile);
        let has_provider_file = |home: &Path| profiles::has_provider_file(&profile, home);
        // On its own screen an agent can ask the user to log in.
        let has_model = spec.terminal.is_some()
            || profile.provider_variables().is_none()
            || !provider_variables.is_empty()
            || environment::has_any_key(&env)
            || settings.real_home.as_deref().is_some_and(has_provider_file);
        let agent_only_env =
            [invocation.agent_env, environment::copied_variables(&env, &profile)].concat();
        let env = env.into_iter().collect();
        Ok(Self {
            command: ProcessSpec { program, args: invocation.args, env, cwd, terminal: None },
            agent_only_env,
            run_as: run_as_ids(&spec.policy)?,
            spec: launch_spec,
            profile,
            plan,
            provider_variables,
            has_model,
        })
    }

    pub fn spec(&self) -> &LaunchSpec {
        &self.spec
    }

    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// The process to start. `start_sandbox` may still add arguments and variables.
    pub fn command(&self) -> &ProcessSpec {
        &self.command
    }

    pub fn command_mut(&mut self) -> &mut ProcessSpec {
        &mut self.command
    }

    /// The variables that the agent gets, but the commands beside it do not.
    pub fn agent_only_env(&self) -> &[(OsString, OsString)] {
        &self.agent_only_env
    }

    /// The user and group of `--run-as`.
    pub fn run_as(&self) -> Option<(u32, u32)> {
        self.run_as
    }

    /// The names of the model provider variables that are set.
    pub fn provider_variables(&self) -> &[String] {
        &self.provider_variables
    }

    /// Whether the agent has some way to reach a model, or needs none.
    pub fn has_model(&self) -> bool {
        self.has_model
    }

    /// The adapter that follows this start of the agent.
    pub fn adapter(&self) -> Box<dyn Adapter> {
        let is_key = |name: &OsString| {
            self.provider_variables.first().is_some_and(|first| name == first.as_str())
        };
        let key = self.command.env.iter().find(|(name, _)| is_key(name));
        let key = key.map(|(_, value)| value.to_string_lossy().into_owned().into());
        self.profile.adapter(&self.spec.invocation(&self.command.cwd), key)
    }

    /// Prepares the session's directories, and starts a sandbox around them.
    pub async fn start_sandbox(mut self) -> Result<StartedSandbox> {
        remove_tree(&self.spec.paths.tmp).await?;
        let (home, launch) =
            unblock(move || self.prepare_directories().map(|home| (home, self))).await?;
        Ok(StartedSandbox {
            sandbox: Sandbox::start(launch.plan).await?,
            command: launch.command,
            home,
        })
    }

    fn prepare_directories(&mut self) -> Result<HomeReport> {
        let LaunchSpec { context, spec, paths, workspace, .. } = &self.spec;
        let managed_workspace = (*workspace == paths.managed_workspace).then_some(workspace);
        for directory in [&paths.home, &paths.tmp].into_iter().chain(managed_workspace) {
            create_private(directory)?;
            if let Some(owner) = self.run_as {
                context.state_dir().hand_over(directory, owner)?;
            }
        }
        let real_home = context.settings().real_home.as_deref();
        let mut report =
            profiles::prepare_home(&self.profile, &spec.options, real_home, &paths.home)?;
        let invocation = self.spec.invocation(&self.command.cwd);
        let home_has_match = |glob: &str| profiles::home_has_match(&paths.home, glob);
        let arguments =
            self.profile.arguments_for_files(&invocation, Path::is_file, home_has_match)?;
        self.command.args.extend(arguments);
        let prepared = self.plan.prepare_home()?;
        report.warnings.extend(prepared.warnings);
        report.left_out_settings = prepared.left_out;
        for (name, value) in prepared.variables {
            if self.command.env.iter().all(|(already_set, _)| *already_set != name) {
                self.command.env.push((name, value));
            }
        }
        Ok(report)
    }
}

/// The user and group that the policy's `--run-as` names.
pub fn run_as_ids(policy: &Policy) -> Result<Option<(u32, u32)>> {
    Ok(policy.run_as.as_deref().map(resolve_user).transpose()?)
}

/// Refuses a workspace that overlaps the daemon's own files. Even an unconfined session must not
/// checkpoint those, or restore over them.
pub fn check_no_overlap(workspace: &Path, settings: &SessionSettings) -> Result<()> {
    let overlaps = |own: &&PathBuf| own.starts_with(workspace) || workspace.starts_with(own);
    let Some(own) = settings.hidden.iter().find(overlaps) else { return Ok(()) };
    if settings.real_home.as_deref() == Some(workspace) {
        // Moving the daemon's files would not help, because confinement refuses the home too.
        return Err(ApiError::invalid(
            format!("the workspace {} is your whole home directory", workspace.display()),
            "Go to a project's directory, or name one with -C.",
        ));
    }
    Err(ApiError::invalid(
        format!("the workspace {} overlaps the daemon's {}", workspace.display(), own.display()),
        "Choose a narrower workspace with -C, or move that path (such as --state-dir, --store or \
         --token-file) out of it.",
    ))
}

fn check_can_reach_model(profile: &Profile, policy: &Policy) -> Result<()> {
    let has_no_network = policy.network == Some(Network::Off) && policy.allow_hosts.is_empty();
    if profile.needs_network() && has_no_network {
        return Err(ApiError::invalid(
            format!("--network off would cut {} off from its model", profile.name()),
            "List the model's host with --allow-host instead.",
        ));
    }
    Ok(())
}

/// Finds the first of `names` that is on the search path.
fn locate_program(
    names: &[OsString],
    search_path: Option<&OsStr>,
    cwd: &Path,
    profile: &Profile,
) -> Result<PathBuf> {
    let find = |name: &OsString| {
        // A path is not checked, because it may name a file that the wake has yet to restore.
        if name.as_encoded_bytes().contains(&b'/') {
            return Some(cwd.join(name));
        }
        find_program(name, search_path, cwd)
    };
    names.iter().find_map(find).ok_or_else(|| {
        let quoted: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
        let message = format!("cannot find the program {} on the PATH", quoted.join(" or "));
        ApiError::invalid(message, profile.install_advice())
    })
}
