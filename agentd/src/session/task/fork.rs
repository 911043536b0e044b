//! Makes a new session from another's checkpoint.

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use agentd_checkpoint::{CheckpointId, History};
use agentd_types::{Event, Result, SessionRef, Spec, State};

use super::destroy::destroy;
use crate::{
    disk::unblock,
    session::{
        Host,
        error::Error,
        journal::record::Summary,
        launch::{check_apart, owner_of},
        tenure::Tenure,
    },
    workspace::Workspace,
};

pub struct Fork {
    pub parent: SessionRef,
    pub spec: Spec,
    pub summary: Summary,
    pub source: History,
    pub id: CheckpointId,
    /// Gets the files at once, and is borrowed.
    pub directory: Option<PathBuf>,
}

/// Returns the fork, ready to be released. Its first record comes before its packs, so that what a
/// crash leaves is a session that can be destroyed.
pub async fn fork(host: &Arc<Host>, reference: &SessionRef, fork: Fork) -> Result<Tenure> {
    let Fork { parent, spec, summary, source, id, directory } = fork;
    if summary.container.is_some() && directory.is_some() {
        return Err(Error::Enclosed.into());
    }
    let path_in_container = summary.container.as_ref().map(|_| summary.workspace.path.clone());
    let managed_path = host.places(reference).managed_workspace;
    let (checker, policy) = (host.clone(), spec.policy.clone());
    let (mut workspace, owner) = unblock(move || -> Result<_> {
        let workspace = Workspace::vacant(directory, managed_path)?;
        if !workspace.managed {
            check_apart(&workspace.path, &checker)?;
        }
        Ok((workspace, owner_of(&policy)?))
    })
    .await?;
    let now = SystemTime::now();
    let summary = Summary {
        state: State::Starting,
        workspace: workspace.clone(),
        created_at: now,
        last_activity_at: now,
        exit_code: None,
        last_failure: None,
        state_since: Some(now),
        ..summary
    };
    let mut tenure = Tenure::create(host.clone(), reference.clone(), spec, summary).await?;
    let copied = async {
        tenure.history = source.fork(&id, host.store_of(reference)).await?;
        workspace.restoring = false;
        if let Some(base) = tenure.history.resume_checkpoint().filter(|_| !workspace.managed) {
            let root = tenure.roots()?.remove(0).owned_by(owner);
            tenure.history.restore(&base.id, &[root], &tenure.cache).await?;
            workspace = unblock(move || Workspace::adopt(workspace.path, false)).await?;
        }
        workspace.path = path_in_container.unwrap_or(workspace.path);
        tenure.describe(|summary| summary.workspace = workspace);
        Ok(())
    };
    if let Err(failure) = copied.await {
        tenure.herald.withdraw();
        drop(tenure);
        destroy(host, reference).await.ok();
        return Err(failure);
    }
    host.vault.merge(reference, host.vault.held(&parent));
    tenure.log.push(Event::Notice(format!("forked from checkpoint {id} of {parent}")));
    Ok(tenure)
}
