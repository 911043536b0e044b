//! Ends the turn of a message that was cut off, while the session has no agent.

use agentd_journal::{CheckpointMeta, LoadedSession, SavedApproval};
use agentd_types::{Result, TurnCause, TurnOutcome, TurnResult};

use crate::session::{
    owned::{AgentSnapshot, OwnedSession},
    runner::TurnRecord,
    state::Reason,
};

/// A message is acknowledged as failed once the session has crashed on it this often with no step saved
/// in between.
const MAX_DELIVERIES: u32 = 3;

/// Whether the oldest message's turn has begun, and would go on after a wake.
pub fn has_suspended_turn(LoadedSession { stored, history, queue, .. }: &LoadedSession) -> bool {
    let Some((id, _)) = queue.oldest() else { return false };
    let meta = history.resume_checkpoint().and_then(|resumed| CheckpointMeta::of(resumed).ok());
    stored.record().deliveries > 0
        || !stored.summary().approvals.is_empty()
        || meta.is_some_and(|meta| meta.unfinished_turn(stored.reference(), id).is_some())
}

/// Ends the oldest message's turn as interrupted.
pub async fn interrupt_suspended_turn(session: &mut OwnedSession, cause: TurnCause) -> Result<()> {
    abandon_turn(session, TurnOutcome::Interrupted, cause, String::new()).await
}

/// Ends the oldest message's turn if it keeps crashing, or if one of its approvals has expired.
pub async fn abandon_turn_if_hopeless(session: &mut OwnedSession) -> Result<()> {
    if session.deliveries() >= MAX_DELIVERIES {
        let error = format!("the session crashed on each of {MAX_DELIVERIES} deliveries");
        abandon_turn(session, TurnOutcome::Failed, TurnCause::Crash, error).await
    } else if session.summary().approvals.iter().any(SavedApproval::has_expired) {
        interrupt_suspended_turn(session, TurnCause::Timeout).await
    } else {
        Ok(())
    }
}

async fn abandon_turn(
    session: &mut OwnedSession,
    outcome: TurnOutcome,
    cause: TurnCause,
    error: String,
) -> Result<()> {
    let Some((id, message)) = session.queue().oldest() else { return Ok(()) };
    let agent = AgentSnapshot {
        turn: Some(TurnRecord { text: message.prompt.preview(), messages: vec![id] }),
        results: vec![TurnResult { error, ..TurnResult::unanswered(id, outcome, Some(cause)) }],
        ..AgentSnapshot::default()
    };
    session.checkpoint_and_wait(Reason::MessageAbandoned, agent).await.map(drop)
}
