//! Tries what a session needs, without making one.

use std::{path::PathBuf, sync::Arc};

use agentd_adapters::Start;
use agentd_sandbox::{ConfinementReport, Policy};
use agentd_types::{
    ApiError, Approve, ErrorCode, Mode, Options, Result, ResumeState, SessionRef, Spec,
};
use tokio::time::timeout;

use super::{Launch, Setting};
use crate::{
    process::{OutputPipe, ProcessExit},
    session::{Host, Variables, error::Error, host::Places, machine::READY_TIMEOUT},
};

pub struct Diagnosis {
    pub confinement: Option<ConfinementReport>,
    pub checks: Vec<Check>,
}

pub struct Check {
    pub name: &'static str,
    /// No session can start without it.
    pub required: bool,
    /// What was found.
    pub outcome: Result<String>,
}

pub async fn diagnose(host: &Arc<Host>, mut policy: Policy, variables: Variables) -> Diagnosis {
    let (confinement, sandbox) = match try_sandbox(host, policy.clone()).await {
        Ok(report) => (Some(report.clone()), Ok(format!("it starts, in the tier {}", report.tier))),
        Err(failure) => (try_sandbox(host, unconfined()).await.ok(), Err(failure)),
    };
    let store =
        async { Ok(host.store.list_prefixes(None, 1).await.map(|_| "it answers".to_owned())?) };
    // The agent's check is about its installation, whatever the policy says of the network.
    (policy.network, policy.allow_hosts) = (None, Vec::new());
    let agent = try_agent(host, sandbox.is_ok().then_some(policy), variables);
    let checks = vec![
        Check { name: "sandbox", required: true, outcome: sandbox },
        Check { name: "store", required: true, outcome: store.await },
        Check { name: "agent", required: false, outcome: agent.await },
    ];
    Diagnosis { confinement, checks }
}

/// Starts a real sandbox on an empty workspace, since only that shows which tier the kernel allows.
async fn try_sandbox(host: &Arc<Host>, policy: Policy) -> Result<ConfinementReport> {
    let (launch, places) = plan(host, "plain", &["/bin/sh"], policy, Variables::default()).await?;
    let report = match launch.start_sandbox().await {
        Ok((_, sandbox)) => {
            sandbox.kill_all().await;
            Ok(sandbox.report().clone())
        }
        Err(failure) => Err(failure),
    };
    places.remove_all().await.and(report)
}

fn unconfined() -> Policy {
    let mut policy = Policy::default();
    policy.no_sandbox = true;
    policy
}

/// Runs the default agent only if there is a `policy` under which a sandbox starts.
async fn try_agent(
    host: &Arc<Host>,
    policy: Option<Policy>,
    variables: Variables,
) -> Result<String> {
    let (name, can_start) = (&host.catalog.default_profile, policy.is_some());
    let (launch, places) =
        plan(host, name, &[], policy.unwrap_or_else(unconfined), variables).await?;
    let (found, has_model) =
        (format!("{name} is {}", launch.command.program.display()), launch.has_model);
    if can_start && !launch.profile.probe_arguments().is_empty() {
        let probed = probe(launch).await;
        places.remove_all().await.and(probed)?;
    }
    if has_model { Ok(found) } else { Err(Error::NoProvider.into()) }
}

/// A program can be there and still not run, as when its interpreter is too old.
async fn probe(launch: Launch) -> Result<()> {
    let (Launch { mut command, profile, .. }, sandbox) = launch.start_sandbox().await?;
    command.args = profile.probe_arguments().iter().map(Into::into).collect();
    let program = command.program.clone();
    let ran = async {
        let child = sandbox.spawn(command).await?;
        drop(child.stdin);
        let how = match timeout(READY_TIMEOUT, child.process.wait()).await {
            Ok(ProcessExit::Code(0)) => return Ok(()),
            Ok(exit) => format!("it ended with status {}", exit.status().0),
            Err(_) => format!("it did not end within {} s", READY_TIMEOUT.as_secs()),
        };
        let stderr = OutputPipe::new(child.stderr).drain();
        let stderr = String::from_utf8_lossy(&stderr);
        let last = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
        let said = last
            .map(|line| format!(", after writing {:?}", format!("{line:.200}")))
            .unwrap_or_default();
        let message = format!("{} does not run: {how}{said}", program.display());
        Err(ApiError::new(ErrorCode::AgentCrashed, message, profile.install_advice()))
    };
    let ran = ran.await;
    sandbox.kill_all().await;
    ran
}

async fn plan(
    host: &Arc<Host>,
    profile: &str,
    command: &[&str],
    policy: Policy,
    variables: Variables,
) -> Result<(Launch, Places)> {
    let places = host.places(&SessionRef::random()?);
    let spec = Spec {
        terminal: None,
        mode: Mode::Print,
        profile: profile.to_owned(),
        command: command.iter().map(Into::into).collect(),
        options: Options::new(),
        cwd: PathBuf::new(),
        policy,
        variables: Vec::new(),
        idle_timeout: None,
        exclude: Vec::new(),
        agent: None,
        environment: None,
        approve: Approve::Auto,
        user: None,
        no_session: false,
    };
    let setting = Setting {
        host: host.clone(),
        spec,
        places: places.clone(),
        workspace: places.managed_workspace.clone(),
        variables,
        start: Start::Fresh,
        captures: ResumeState::new(),
    };
    Ok((setting.check().await?, places))
}
