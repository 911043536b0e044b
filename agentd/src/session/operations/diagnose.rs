//! Tries each thing that a session needs, without making a session. `agentd doctor` shows the result.

use std::sync::Arc;

use agentd_adapters::Start;
use agentd_sandbox::ConfinementReport;
use agentd_types::{ApiError, ErrorCode, Mode, Policy, Result, ResumeState, SessionRef, Spec};
use tokio::time::timeout;

use crate::{
    process::{OutputPipe, ProcessExit, ProcessSpec, Sandbox},
    session::{
        context::DaemonContext,
        error::SessionError,
        handle::Variables,
        runner::{Launch, LaunchSpec},
        state::READY_TIMEOUT,
    },
};

pub struct Diagnosis {
    /// What the confinement would enforce.
    pub confinement: Option<ConfinementReport>,
    pub checks: Vec<Check>,
}

pub struct Check {
    pub name: &'static str,
    /// No session can start if this check fails.
    pub required: bool,
    /// A description of what was found.
    pub outcome: Result<String>,
}

pub async fn diagnose(
    context: &Arc<DaemonContext>,
    policy: Policy,
    variables: Variables,
) -> Diagnosis {
    let (confinement, sandbox) = match try_sandbox(context, policy.clone()).await {
        Ok(report) => (Some(report.clone()), Ok(format!("it starts, in the tier {}", report.tier))),
        Err(error) => (try_sandbox(context, unconfined()).await.ok(), Err(error)),
    };
    let store = context.store().list_names(None, 1).await.map(|_| "it answers".to_owned());
    // The agent's check is about its installation, whatever the policy says of the network.
    let agent_policy = Policy { network: None, allow_hosts: Vec::new(), ..policy };
    let agent = try_agent(context, sandbox.is_ok().then_some(agent_policy), variables).await;
    let checks = vec![
        Check { name: "sandbox", required: true, outcome: sandbox },
        Check { name: "store", required: true, outcome: store },
        Check { name: "agent", required: false, outcome: agent },
    ];
    Diagnosis { confinement, checks }
}

/// Starts a real sandbox on an empty workspace, since only that shows which tier the kernel allows.
async fn try_sandbox(context: &Arc<DaemonContext>, policy: Policy) -> Result<ConfinementReport> {
    let spec = Spec { command: vec!["/bin/sh".into()], policy, ..Spec::new(Mode::Print, "plain") };
    let launch = check_launch(context, spec, Variables::default()).await?;
    in_sandbox(launch, async |sandbox, _| Ok(sandbox.report().clone())).await
}

/// Checks the default agent. It is also run if there is a `policy` under which a sandbox starts.
async fn try_agent(
    context: &Arc<DaemonContext>,
    policy: Option<Policy>,
    variables: Variables,
) -> Result<String> {
    let name = &context.catalog().default_profile;
    let can_run = policy.is_some();
    let spec = Spec { policy: policy.unwrap_or_else(unconfined), ..Spec::new(Mode::Print, name) };
    let launch = check_launch(context, spec, variables).await?;
    let found = format!("{name} is {}", launch.command().program.display());
    let has_model = launch.has_model();
    let profile = launch.profile().clone();
    if can_run && !profile.probe_arguments().is_empty() {
        in_sandbox(launch, async |sandbox, command| {
            let args = profile.probe_arguments().iter().map(Into::into).collect();
            run_once(sandbox, ProcessSpec { args, ..command }, profile.install_advice()).await
        })
        .await?;
    }
    if has_model { Ok(found) } else { Err(SessionError::NoProvider.into()) }
}

/// A program can be installed and still not run, for example if its interpreter is too old.
async fn run_once(sandbox: &Sandbox, command: ProcessSpec, fix: impl Into<String>) -> Result<()> {
    let program = command.program.clone();
    let child = sandbox.spawn(command).await?;
    drop(child.stdin);
    let mut how = match timeout(READY_TIMEOUT, child.process.wait()).await {
        Ok(ProcessExit::Code(0)) => return Ok(()),
        Ok(exit) => format!("it ended with status {}", exit.status().0),
        Err(_) => format!("it did not end within {} s", READY_TIMEOUT.as_secs()),
    };
    let stderr = OutputPipe::new(child.stderr).drain();
    let stderr = String::from_utf8_lossy(&stderr);
    if let Some(line) = stderr.lines().map(str::trim).rfind(|line| !line.is_empty()) {
        let start = format!("{line:.200}");
        how += &format!(", after writing {start:?}");
    }
    let message = format!("{} does not run: {how}", program.display());
    Err(ApiError::new(ErrorCode::AgentCrashed, message, fix))
}

/// Runs `work` in the launch's sandbox, and then removes the sandbox and its directories.
async fn in_sandbox<T>(
    launch: Launch,
    work: impl AsyncFnOnce(&Sandbox, ProcessSpec) -> Result<T>,
) -> Result<T> {
    let paths = launch.spec().paths.clone();
    let result = match launch.start_sandbox().await {
        Ok((sandbox, command)) => {
            let result = work(&sandbox, command).await;
            sandbox.kill_all().await;
            result
        }
        Err(error) => Err(error),
    };
    paths.remove_all().await.and(result)
}

async fn check_launch(
    context: &Arc<DaemonContext>,
    spec: Spec,
    variables: Variables,
) -> Result<Launch> {
    let paths = context.paths(&SessionRef::random()?);
    Launch::check(LaunchSpec {
        context: context.clone(),
        spec,
        workspace: paths.managed_workspace.clone(),
        paths,
        variables,
        start: Start::Fresh,
        resume_state: ResumeState::new(),
    })
    .await
}

fn unconfined() -> Policy {
    Policy { no_sandbox: true, ..Policy::default() }
}
