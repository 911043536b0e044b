//! Makes a new session.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use agentd_adapters::Start;
use agentd_checkpoint::Root;
use agentd_types::{ApiError, ErrorCode, Mode, Result, ResumeState, SessionRef, Spec, State};

use super::destroy::destroy;
use crate::{
    disk::unblock,
    session::{
        Creation, Host, Letter, Status,
        enclosure::Container,
        error::Error,
        journal::{record::Summary, stored::Stored},
        launch::{Agent, Setting},
        tenure::{Tenure, WORKSPACE},
    },
    workspace::{self, Workspace},
};

/// Resolves the directories that a request names, so that it can be compared with an earlier try.
/// `filled` is a managed workspace that already has its files.
pub async fn resolve(
    mut creation: Box<Creation>,
    filled: Option<PathBuf>,
) -> Result<Box<Creation>> {
    unblock(move || {
        creation.workspace = creation.workspace.as_deref().map(workspace::existing).transpose()?;
        creation.spec.cwd =
            within(creation.workspace.as_deref().or(filled.as_deref()), &creation.spec.cwd)?;
        Ok(creation)
    })
    .await
}

/// `cwd` as a path relative to the workspace.
fn within(workspace: Option<&Path>, cwd: &Path) -> Result<PathBuf> {
    if cwd.as_os_str().is_empty() {
        return Ok(PathBuf::new());
    }
    let outside = || {
        let message = format!("{} is not in the workspace", cwd.display());
        ApiError::invalid(message, "Give --cwd a directory inside the one given to -C.")
    };
    let workspace = workspace.ok_or_else(outside)?;
    let resolved = workspace::existing(&workspace.join(cwd))?;
    Ok(resolved.strip_prefix(workspace).map_err(|_| outside())?.to_owned())
}

/// Accepts a request for a session that exists only if it is a retry of the one that made it.
pub fn check_retry(existing: &Status, spec: &Spec, asked: &Creation) -> Result<()> {
    let is_retry = match &existing.summary.request {
        Some(request) => *request == asked.request,
        None => *spec == asked.spec,
    };
    if is_retry { Ok(()) } else { Err(Error::Exists(existing.reference.clone()).into()) }
}

/// Whether an earlier try has made the session. Fails if anything else has had its reference.
async fn is_made(host: &Host, reference: &SessionRef, asked: &Creation) -> Result<bool> {
    let Some(stored) = Stored::find(host, reference).await? else { return Ok(false) };
    if stored.is_destroyed {
        return Err(Error::Exists(reference.clone()).into());
    }
    check_retry(&stored.status(host, false), &stored.spec().await?, asked).map(|()| true)
}

/// Writes the session's first record and starts its agent. None if an earlier try has done so.
pub async fn create(
    host: &Arc<Host>,
    reference: &SessionRef,
    creation: &Creation,
) -> Result<Option<(Tenure, Agent)>> {
    let Creation { spec, variables, .. } = creation;
    let places = host.places(reference);
    let path = creation.workspace.clone().unwrap_or_else(|| places.managed_workspace.clone());
    if is_made(host, reference, creation).await? {
        return Ok(None);
    }
    Root::new(WORKSPACE, &path).exclude(&spec.exclude)?;
    let setting = Setting {
        host: host.clone(),
        spec: spec.clone(),
        places: places.clone(),
        workspace: path.clone(),
        variables: variables.clone(),
        start: Start::Fresh,
        captures: ResumeState::new(),
    };
    let launch = setting.clone().check().await?;
    if !launch.has_model {
        return Err(Error::NoProvider.into());
    }
    if let Some(repository) = &creation.repository
        && let Err(failure) = repository.clone_for(&setting).await
    {
        return places.remove_all().await.and(Err(failure));
    }

    let managed = creation.workspace.is_none();
    let (profile, now) = (host.profiles.get(&spec.profile)?, SystemTime::now());
    let summary = Summary {
        state: State::Starting,
        mode: spec.mode,
        agent: spec.agent.clone().unwrap_or_else(|| spec.profile.clone()),
        workspace: unblock(move || Workspace::adopt(path, managed)).await?,
        created_at: now,
        last_activity_at: now,
        exit_code: None,
        confinement: None,
        last_failure: None,
        variables: spec.variables.clone(),
        ambient_variables: profile.passed_variables().to_vec(),
        provider_variables: launch.providers.clone(),
        user: spec.user.clone(),
        terminal: spec.terminal,
        services: Vec::new(),
        state_since: Some(now),
        labels: creation.labels.clone(),
        speaks_protocol: spec.mode != Mode::Print && profile.has_turns(),
        request: Some(creation.request.clone()),
        container: host.enclosure_of(reference).map(|enclosure| Container {
            provider: enclosure.provider.clone(),
            preset: enclosure.preset.clone(),
            environment: spec.environment.clone(),
        }),
    };
    let mut tenure =
        match Tenure::create(host.clone(), reference.clone(), spec.clone(), summary).await {
            Ok(tenure) => tenure,
            Err(failure) => {
                // These are in this daemon's state directory, and no agent has seen them.
                places.remove_all().await?;
                let was_outrun = failure.code == ErrorCode::SessionOwnedElsewhere
                    && is_made(host, reference, creation).await?;
                return if was_outrun { Ok(None) } else { Err(failure) };
            }
        };
    tenure.variables = host.vault.merge(reference, variables.clone());
    let started = async {
        if let Some(text) = creation.task.clone().filter(|_| spec.mode == Mode::Rpc) {
            tenure.accept(Letter { text, key: None, wait: false }).await?;
        }
        launch.spawn(&mut tenure).await
    };
    match started.await {
        Ok(agent) => Ok(Some((tenure, agent))),
        Err(failure) => {
            tenure.herald.withdraw();
            drop(tenure);
            destroy(host, reference).await.ok();
            places.remove_all().await.ok();
            Err(failure)
        }
    }
}
