//! Works out what a commit's new checkpoint holds, which depends on the commit's reason.

use std::{path::PathBuf, time::SystemTime};

use agentd_checkpoint::{
    CaptureOptions, Checkpoint, History, Revert, Root, StatCache, Transaction, Tree,
};
use agentd_journal::{CheckpointMeta, LastTurn, Turns, UnfinishedTurn};
use agentd_types::{CheckpointId, Result, SessionRef, UnknownFields};

use super::{
    awaited_line::wait_for_line,
    capture::{Freezer, capture_running},
    snapshot::AgentSnapshot,
};
use crate::session::{error::SessionError, handle::UndoRequest, state::Reason};

/// The names of the two directories in a checkpoint.
pub const WORKSPACE_ROOT: &str = "workspace";
pub const HOME_ROOT: &str = "home";

/// How many of an undo's conflicts its error names.
const MAX_NAMED_CONFLICTS: usize = 10;

/// Where the contents of a checkpoint can come from.
pub struct CheckpointSources {
    pub session: SessionRef,
    pub agent: AgentSnapshot,
    pub history: History,
    pub cache: StatCache,
    /// The workspace and the home. None for a session that is never stored.
    pub roots: Result<Option<Vec<Root>>>,
    pub workspace: PathBuf,
    pub home: PathBuf,
}

/// The contents of a new checkpoint.
pub struct NewCheckpoint {
    pub tree: Tree,
    pub meta: CheckpointMeta,
    /// Set if the session goes back, so that the present resume checkpoint must be kept.
    pub rollback: Option<RollbackTarget>,
}

pub struct RollbackTarget {
    pub to: CheckpointId,
    /// Completes the label "before ...".
    pub description: String,
}

impl CheckpointSources {
    /// Returns None if `reason` calls for no checkpoint, or finds nothing to save.
    pub async fn new_checkpoint(
        &self,
        reason: &Reason,
        transaction: &mut Transaction,
        freezer: &mut Freezer,
    ) -> Result<Option<NewCheckpoint>> {
        let (tree, meta) = match reason {
            Reason::Initial
            | Reason::TurnEnd
            | Reason::Edits
            | Reason::Manual { .. }
            | Reason::Sleep
            | Reason::AgentExit => {
                let meta = self.present_meta(reason)?;
                (self.capture(reason, transaction, freezer).await?, meta)
            }
            Reason::ToolCall => {
                if let Some(line) = &self.agent.awaited_line {
                    wait_for_line(&self.home, line).await;
                }
                let meta = CheckpointMeta {
                    unfinished: self.unfinished_turn(true)?,
                    ..self.present_meta(reason)?
                };
                (self.capture(reason, transaction, freezer).await?, meta)
            }
            Reason::Suspend => {
                let resumed = self.resume_checkpoint()?;
                let tree = self.capture(reason, transaction, freezer).await?;
                let meta = CheckpointMeta {
                    unchanged_before: None,
                    unfinished: self.unfinished_turn(false)?,
                    ..CheckpointMeta::of(resumed)?
                };
                (tree.map(|tree| tree.with_root_of(resumed.tree(), HOME_ROOT)), meta)
            }
            Reason::BeforeTurn => {
                let tree = self.capture(reason, transaction, freezer).await?;
                let resumed = self.resume_checkpoint()?.tree();
                (
                    tree.filter(|tree| !tree.same_root(resumed, WORKSPACE_ROOT)),
                    self.present_meta(reason)?,
                )
            }
            Reason::Recovery => {
                let resumed = CheckpointMeta::of(self.resume_checkpoint()?)?;
                let tree = self.capture(reason, transaction, freezer).await?;
                (tree, CheckpointMeta { unchanged_before: None, ..resumed })
            }
            Reason::Rescue { home, workspace } => {
                let resumed = self.resume_checkpoint()?;
                let Some(roots) = self.roots.clone()? else { return Ok(None) };
                let tree =
                    transaction.capture(&roots, &self.cache, &CaptureOptions::default()).await?;
                let differs = |root| !tree.same_root(resumed.tree(), root);
                let is_needed =
                    (*home && differs(HOME_ROOT)) || (*workspace && differs(WORKSPACE_ROOT));
                (is_needed.then_some(tree), CheckpointMeta::of(resumed)?)
            }
            Reason::Label(_) => {
                let resumed = self.resume_checkpoint()?;
                (Some(resumed.tree().clone()), CheckpointMeta::of(resumed)?)
            }
            Reason::Rollback { to, new_conversation } => {
                return self.roll_back(*to, *new_conversation).map(Some);
            }
            Reason::Undo(request) => {
                return self.undo(*request, transaction).await.map(Some);
            }
            Reason::Withdrawal(_) | Reason::MessageAbandoned | Reason::Release(_) => {
                return Ok(None);
            }
        };
        Ok(tree.map(|tree| NewCheckpoint { tree, meta, rollback: None }))
    }

    pub fn resume_checkpoint(&self) -> Result<&Checkpoint> {
        Ok(self.history.resume_checkpoint().ok_or(SessionError::NeverSaved)?)
    }

    fn roll_back(&self, to: CheckpointId, new_conversation: bool) -> Result<NewCheckpoint> {
        let target = self.history.find(&to)?;
        let mut meta = CheckpointMeta::of(target)?;
        let mut description = format!("the rollback to {to}");
        if new_conversation {
            meta.forget_conversation();
            description = "a new conversation".into();
        }
        Ok(NewCheckpoint {
            tree: target.tree().clone(),
            meta,
            rollback: Some(RollbackTarget { to, description }),
        })
    }

    /// All that checkpoints hold of the home goes back. In the workspace, only what the last turn changed goes back.
    async fn undo(
        &self,
        UndoRequest { redo, overwrite }: UndoRequest,
        transaction: &mut Transaction,
    ) -> Result<NewCheckpoint> {
        let Undoable { before, after, message } = find_undoable(&self.history, redo)?;
        let present = self.resume_checkpoint()?;
        let request = Revert {
            root: WORKSPACE_ROOT.into(),
            before: before.tree().clone(),
            after: after.tree().clone(),
            present: present.tree().clone(),
        };
        let reverted = transaction.revert(request).await?;
        if !overwrite && !reverted.conflicts.is_empty() {
            return Err(SessionError::UndoConflict(name_paths(&reverted.conflicts)).into());
        }
        let mut meta = CheckpointMeta { unchanged_before: None, ..CheckpointMeta::of(before)? };
        if !redo {
            meta.turns.set_last_undo(LastTurn { before: present.id, after: None, text: message });
        }
        let description = if redo { "the redo" } else { "the undo" }.into();
        let rollback = Some(RollbackTarget { to: before.id, description });
        Ok(NewCheckpoint { tree: reverted.tree, meta, rollback })
    }

    /// Reads the workspace and the home as they are now.
    async fn capture(
        &self,
        reason: &Reason,
        transaction: &mut Transaction,
        freezer: &mut Freezer,
    ) -> Result<Option<Tree>> {
        let Some(roots) = self.roots.clone()? else { return Ok(None) };
        let tree = match &self.agent.sandbox {
            Some(sandbox) => {
                let is_last = reason.is_last();
                capture_running(transaction, &roots, &self.cache, sandbox, is_last, freezer).await?
            }
            // The files may be deleted after this checkpoint, so it does not rely on inotify.
            None => {
                let options = CaptureOptions::default().full_scan(true);
                transaction.capture(&roots, &self.cache, &options).await?
            }
        };
        Ok(Some(tree))
    }

    /// Describes the running turn, of which the resume checkpoint may hold a part already.
    fn unfinished_turn(&self, saves_step: bool) -> Result<Option<UnfinishedTurn>> {
        let Some(message) = self.agent.message_in_turn else { return Ok(None) };
        let resumed = self.resume_checkpoint()?;
        let meta = CheckpointMeta::of(resumed)?;
        let earlier = meta.unfinished_turn(&self.session, message);
        Ok(Some(UnfinishedTurn {
            session: self.session.to_string(),
            message,
            before: earlier.map_or(resumed.id, |earlier| earlier.before),
            has_saved_step: saves_step || earlier.is_some_and(|earlier| earlier.has_saved_step),
        }))
    }

    /// The resume checkpoint, if all that it adds is a part of the turn that this commit saves more of.
    pub fn superseded_checkpoint(&self) -> Option<CheckpointId> {
        let finished = self.agent.turn.as_ref().and_then(|turn| turn.messages.first().copied());
        let message = self.agent.message_in_turn.or(finished)?;
        let resumed = self.history.resume_checkpoint().filter(|resumed| resumed.label.is_none())?;
        CheckpointMeta::of(resumed)
            .ok()?
            .unfinished_turn(&self.session, message)
            .map(|_| resumed.id)
    }

    fn present_meta(&self, reason: &Reason) -> Result<CheckpointMeta> {
        let mut turns = Turns::default();
        let mut unfinished = None;
        if let Some(resumed) = self.history.resume_checkpoint() {
            let meta = CheckpointMeta::of(resumed)?;
            turns = meta.turns.clone();
            if let Some(turn) = &self.agent.turn {
                let begun =
                    turn.messages.first().and_then(|id| meta.unfinished_turn(&self.session, *id));
                let before = begun.map_or(resumed.id, |begun| begun.before);
                let last = LastTurn { before, after: None, text: turn.text.clone() };
                turns.push(last, turn.messages.iter().copied());
            } else {
                unfinished = meta.unfinished;
            }
        }
        let processes_go_on = self.agent.sandbox.is_some() && !reason.is_last();
        Ok(CheckpointMeta {
            resume_state: self.agent.resume_state.clone(),
            workspace: self.workspace.clone(),
            home: self.home.clone(),
            unchanged_before: (!processes_go_on).then(SystemTime::now),
            new_conversation: false,
            turns,
            unfinished,
            unknown: UnknownFields::default(),
        })
    }
}

/// A turn or an undo that can be taken back, with the checkpoints on either side of it.
pub struct Undoable<'a> {
    before: &'a Checkpoint,
    after: &'a Checkpoint,
    /// The start of the turn's message.
    pub message: String,
}

/// Finds the last turn of the resume checkpoint's conversation, or with `redo` its last undo.
pub fn find_undoable(history: &History, redo: bool) -> Result<Undoable<'_>> {
    let nothing = || if redo { SessionError::NothingToRedo } else { SessionError::NothingToUndo };
    let resumed = history.resume_checkpoint().ok_or_else(nothing)?;
    let turns = CheckpointMeta::of(resumed)?.turns;
    let turn = if redo { turns.last_undo() } else { turns.last() }.ok_or_else(nothing)?;
    let find = |id| history.find(&id).map_err(|_| SessionError::TurnNotKept);
    Ok(Undoable {
        before: find(turn.before)?,
        after: find(turn.after.unwrap_or(resumed.id))?,
        message: turn.text.clone(),
    })
}

fn name_paths(paths: &[PathBuf]) -> String {
    let named: Vec<_> =
        paths.iter().take(MAX_NAMED_CONFLICTS).map(|path| format!("{path:?}")).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
