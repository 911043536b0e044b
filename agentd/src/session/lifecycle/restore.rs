//! Puts a checkpoint's files in place, and first saves any files that this would destroy.

use std::os::unix::fs::MetadataExt;

use agentd_checkpoint::{Checkpoint, Root, Tree, is_empty_directory};
use agentd_journal::CheckpointMeta;
use agentd_types::{Event, Result, cannot};

use crate::{
    disk::unblock,
    session::{
        context::ProgressOperation,
        handle::RestoreRequest,
        owned::{AgentSnapshot, OwnedSession},
        state::Reason,
    },
    state_dir::create_private,
    workspace::{RestoreAction, WorkspacePlan, plan_wake},
};

/// The checkpoint that a wake starts from.
pub struct StartingPoint {
    pub checkpoint: Checkpoint,
    pub meta: CheckpointMeta,
}

/// Decides where the files go, and refuses whatever the wake would refuse. It changes nothing.
pub async fn plan_workspace(
    session: &OwnedSession,
    request: &RestoreRequest,
) -> Result<WorkspacePlan> {
    if let Some(id) = &request.checkpoint {
        session.history().find(id)?;
    }
    let summary = session.summary();
    let managed_path = session.paths().managed_workspace.clone();
    let placement = request.placement.clone();
    let is_rollback = request.checkpoint.is_some();
    unblock(move || plan_wake(&summary.workspace, &placement, is_rollback, &managed_path)).await
}

/// Finds the checkpoint that `request` asks for. Returns None if the session has never been saved.
pub fn starting_point(
    session: &OwnedSession,
    request: &RestoreRequest,
) -> Result<Option<StartingPoint>> {
    let checkpoint = match &request.checkpoint {
        Some(id) => session.history().find(id)?,
        None => match session.history().resume_checkpoint() {
            Some(checkpoint) => checkpoint,
            None => return Ok(None),
        },
    };
    let mut meta = CheckpointMeta::of(checkpoint)?;
    if request.new_conversation {
        meta.forget_conversation();
    }
    Ok(Some(StartingPoint { checkpoint: checkpoint.clone(), meta }))
}

/// Restores the home, and also the workspace unless `action` keeps it. `run_as` gets the files.
pub async fn restore_files(
    session: &mut OwnedSession,
    StartingPoint { checkpoint, meta }: &StartingPoint,
    action: RestoreAction,
    run_as: Option<(u32, u32)>,
) -> Result<()> {
    let present = rescue_files(session, action == RestoreAction::Replace).await?;
    let workspace = workspace_to_restore(session, present, run_as).await?;
    let home = session.home_root()?.owned_by(run_as);
    let roots = if action == RestoreAction::Keep {
        if let Some(time) = meta.unchanged_before {
            session
                .history()
                .warm_cache(&checkpoint.id, &[workspace], session.cache(), time)
                .await?;
        }
        vec![home]
    } else {
        vec![workspace, home]
    };
    if action != RestoreAction::Keep {
        // If the daemon dies during the restore, the next wake must know whose files these are.
        session.save_record().await?;
    }
    let progress = session.context().progress();
    let (history, _entry) =
        progress.track(session.reference(), ProgressOperation::Restore, session.history());
    history.restore(&checkpoint.id, &roots, session.cache()).await?;
    session.set_has_unsaved_files(false);
    Ok(())
}

/// The workspace as the target of a restore. Given what it holds at `present`, only what differs is
/// written.
pub async fn workspace_to_restore(
    session: &OwnedSession,
    present: Option<Tree>,
    run_as: Option<(u32, u32)>,
) -> Result<Root> {
    let owner = tokio::fs::metadata(&session.summary().workspace.path)
        .await
        .ok()
        .map(|metadata| metadata.uid());
    // Files that stay keep their owner, so another user's must all be written again.
    let can_keep_files = run_as.is_none_or(|(user, _)| owner == Some(user));
    Ok(session.workspace_root()?.owned_by(run_as).holding(present.filter(|_| can_keep_files)))
}

/// Takes a labelled checkpoint if the home, or with `workspace` either directory, holds anything
/// that the resume checkpoint lacks. With `workspace`, returns a tree that has the workspace as it is.
pub async fn rescue_files(session: &mut OwnedSession, workspace: bool) -> Result<Option<Tree>> {
    let home_path = session.paths().home.clone();
    let is_home_empty = unblock(move || {
        create_private(&home_path)?;
        is_empty_directory(&home_path).map_err(cannot("read", &home_path))
    })
    .await?;
    if is_home_empty && !workspace {
        return Ok(None);
    }
    let reason = Reason::Rescue { home: !is_home_empty, workspace };
    let present = match session.checkpoint_and_wait(reason, AgentSnapshot::default()).await? {
        Some(saved) => {
            let id = saved.checkpoint.id;
            session.log(Event::Notice(format!("files that no checkpoint had are saved as {id}")));
            Some(session.history().find(&id)?)
        }
        None => session.history().resume_checkpoint(),
    };
    Ok(present.filter(|_| workspace).map(|checkpoint| checkpoint.tree().clone()))
}
