//! Tries what a session needs, without making one.

use std::{path::PathBuf, sync::Arc};

use agentd_sandbox::{Policy, Report};

use super::{Launch, Setting};
use crate::{
    agent::{Captures, Mode, Options, Start},
    failure::Result,
    session::{Approve, Host, SessionRef, Spec, Variables, error::Error, host::Places},
};

pub struct Diagnosis {
    pub confinement: Option<Report>,
    pub checks: Vec<Check>,
}

pub struct Check {
    pub name: &'static str,
    /// No session can start without it.
    pub required: bool,
    /// What was found.
    pub outcome: Result<String>,
}

pub async fn diagnose(host: &Arc<Host>, policy: Policy, variables: Variables) -> Diagnosis {
    let mut unconfined = Policy::default();
    unconfined.no_sandbox = true;
    let (confinement, sandbox) = match try_sandbox(host, policy).await {
        Ok(report) => (Some(report.clone()), Ok(format!("it starts, in the tier {}", report.tier))),
        Err(failure) => (try_sandbox(host, unconfined.clone()).await.ok(), Err(failure)),
    };
    let store = async { Ok(host.store.scopes(None, 1).await.map(|_| "it answers".to_owned())?) };
    let agent = async {
        let profile = &host.catalog.default_profile;
        let (launch, _) = plan(host, profile, &[], unconfined, variables).await?;
        if !launch.has_model {
            return Err(Error::NoProvider.into());
        }
        Ok(format!("{profile} is {}", launch.command.program.display()))
    };
    let checks = vec![
        Check { name: "sandbox", required: true, outcome: sandbox },
        Check { name: "store", required: true, outcome: store.await },
        Check { name: "agent", required: false, outcome: agent.await },
    ];
    Diagnosis { confinement, checks }
}

/// Starts a real sandbox on an empty workspace, since only that shows which tier the kernel allows.
async fn try_sandbox(host: &Arc<Host>, policy: Policy) -> Result<Report> {
    let (launch, places) = plan(host, "plain", &["/bin/sh"], policy, Variables::default()).await?;
    let report = match launch.start_sandbox().await {
        Ok((_, sandbox)) => {
            sandbox.sweep().await;
            Ok(sandbox.report().clone())
        }
        Err(failure) => Err(failure),
    };
    places.remove_all().await.and(report)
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
        captures: Captures::new(),
    };
    Ok((setting.check().await?, places))
}
