//! The calls on a session's checkpoints that may take a new one first: fork and export.

use std::path::PathBuf;

use agentd_types::{CheckpointId, Result, SessionRef};

use crate::session::{
    context::ProgressOperation,
    error::check_interactive,
    handle::{Command, ForkRequest, Status},
    query::{self, StoredCheckpoints},
    registry::Registry,
};

/// Opens a session's checkpoints. If the caller wants no particular one and the agent runs here,
/// this takes a checkpoint first, so that the newest has the present files.
pub async fn open_up_to_date(
    registry: &Registry,
    reference: &SessionRef,
    wanted: Option<CheckpointId>,
) -> Result<StoredCheckpoints> {
    let is_running =
        registry.owned(reference).is_some_and(|owned| owned.status.agent.pid.is_some());
    if wanted.is_none() && is_running {
        registry.ask(reference, |reply| Command::Checkpoint { label: None, reply }).await?;
    }
    StoredCheckpoints::open(registry.context(), reference).await
}

/// Makes a new session from the checkpoint `wanted` of `parent`, or else from its resume checkpoint.
pub async fn fork(
    registry: &Registry,
    parent: &SessionRef,
    wanted: Option<CheckpointId>,
    directory: Option<PathBuf>,
) -> Result<Status> {
    let mut archive = open_up_to_date(registry, parent, wanted).await?;
    check_interactive(archive.stored().summary().mode)?;
    loop {
        let (parent_history, _entry) = archive.track(ProgressOperation::Fork);
        let request = Box::new(ForkRequest {
            parent: parent.clone(),
            parent_spec: archive.stored().spec().await?,
            parent_summary: archive.stored().summary().clone(),
            parent_history,
            checkpoint: archive.wanted_or_resume(wanted)?,
            directory: directory.clone(),
        });
        let reference = SessionRef::random()?;
        match registry.ask(&reference, |reply| Command::Fork { request, reply }).await {
            Ok(()) => return query::status(registry, &reference).await,
            Err(error) => archive.move_to_newest_commit(error).await?,
        }
    }
}
