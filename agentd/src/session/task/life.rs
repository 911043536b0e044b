//! What follows a run: the last checkpoint, a new start after a crash, and the release.

use std::time::Duration;

use agentd_types::{ApiError, ErrorCode, Event, Mode, Result, ResumeState, Retired, State};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{destroy::destroy, wake::wake};
use crate::session::{
    Command, Restoration, Taken,
    error::Error,
    host::remove,
    journal::record::{Kind, Record},
    machine::Ending,
    pause::pause_after,
    registry::Mailbox,
    run::{Aftermath, Finish, Run},
    tenure::{Tenure, save::Source},
};

/// How many crashes in a row, with no message retired between them, are followed by a new start.
const MAX_RESTARTS: u32 = 4;
/// The least and the most time for which an ended session that is in no store can still be read.
const UNSTORED_LINGER: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(5));

/// Sees a session through from the end of its first run here to its release. If that run was a wake
/// that failed, the session goes back to `resting`.
pub async fn see_out(
    mut tenure: Tenure,
    mailbox: &mut Mailbox,
    mut aftermath: Aftermath,
    mut resting: State,
) {
    let (mut restarts, mut stuck_on) = (0, None);
    loop {
        let Aftermath { finish, captures, retired, mut failure } = aftermath;
        let state = match finish {
            Finish::Lost => return abandon(tenure, &Error::TakenOver.into()).await,
            Finish::Destroyed(reply) => {
                let (host, reference) = (tenure.host.clone(), tenure.reference.clone());
                announce_end(&mut tenure, State::Exited).await;
                tenure.herald.withdraw();
                abandon(tenure, &Error::NotFound(reference.clone()).into()).await;
                return reply.send(destroy(&host, &reference).await);
            }
            Finish::Ended(Ending::Hibernated) => {
                tenure.has_unsaved_files = false;
                State::Hibernated
            }
            Finish::Ended(Ending::NeverReady { invited }) => {
                // The agent has done no work, so the files are the base's if there is one.
                tenure.has_unsaved_files &= tenure.history.resume_checkpoint().is_none();
                let state = if invited { State::Exited } else { resting };
                return release(tenure, mailbox, state, failure).await;
            }
            Finish::Ended(Ending::CrashedInTurn) => {
                tenure.inbox.deliveries =
                    tenure.inbox.deliveries.max(u32::from(tenure.inbox.len() > 0));
                tenure.ledger.append(Kind::Renewal, Record::suspect_delivery).await.ok();
                State::Failed
            }
            Finish::Ended(Ending::Ended { .. }) => {
                let state = if failure.is_some() { State::Failed } else { State::Exited };
                if let Err(unsaved) = save_last(&mut tenure, mailbox, &captures, retired).await {
                    failure = Some(unsaved);
                }
                state
            }
        };

        let oldest = tenure.inbox.oldest().map(|(id, _)| *id);
        restarts = if oldest == stuck_on { restarts + 1 } else { 1 };
        stuck_on = oldest;
        let has_work = state == State::Failed && oldest.is_some() && restarts <= MAX_RESTARTS;
        if !has_work || tenure.host.exiting.is_cancelled() {
            return release(tenure, mailbox, state, failure).await;
        }
        resting = State::Failed;
        aftermath = match wake(&mut tenure, &Restoration::default()).await {
            Ok(agent) => Run::new(&mut tenure, agent).drive(mailbox, None).await,
            Err(failure) => return release(tenure, mailbox, resting, Some(failure)).await,
        };
    }
}

/// Ends a session that is in no store. Its log stays a moment, for a `run` that has yet to attach.
pub async fn forget(mut tenure: Tenure, mailbox: &mut Mailbox, aftermath: Aftermath) {
    let state = if aftermath.failure.is_some() { State::Failed } else { State::Exited };
    tenure.ledger.append(Kind::Release, |_| {}).await.ok();
    tenure.host.vault.forget(&tenure.reference);
    let removed = tenure.places.remove_all().await;
    announce_end(&mut tenure, state).await;
    tenure.herald.vanish();
    tenure.waiters.released(state, None, aftermath.failure);
    if let Finish::Destroyed(reply) = aftermath.finish {
        return reply.send(removed);
    }
    let read = async {
        tokio::join!(timeout(UNSTORED_LINGER.1, tenure.log.owned()), sleep(UNSTORED_LINGER.0))
    };
    tokio::select! {
        _ = read => {}
        () = tenure.host.exiting.cancelled() => {}
        command = mailbox.recv() => match command {
            Some(Command::Destroy(reply) | Command::Stop(reply)) => reply.send(removed),
            other => mailbox.put_back(other.into_iter()),
        },
    }
}

/// Saves the files that an agent left, unless they are a one-shot run's and the user has them.
pub async fn save_last(
    tenure: &mut Tenure,
    mailbox: &mut Mailbox,
    captures: &ResumeState,
    retired: Option<Retired>,
) -> Result<()> {
    let mut patience = Patience::new();
    while tenure.spec.mode == Mode::Rpc || tenure.summary().workspace.managed {
        let snapshot = tenure.snapshot(Source::Still(tenure.roots()?), captures);
        match tenure.commit(Some(snapshot), retired.clone()).run().await {
            Ok(committed) => {
                tenure.apply(committed);
                break;
            }
            Err(failure) => {
                tenure.report(&failure);
                tenure.flush().await;
                patience.wait(tenure, mailbox, failure).await?;
            }
        }
    }
    tenure.has_unsaved_files = false;
    Ok(())
}

/// Gives the session up in `state`. Nobody sees that state before the store has it, so whoever
/// does may delete the sandbox.
pub async fn release(
    mut tenure: Tenure,
    mailbox: &mut Mailbox,
    state: State,
    cause: Option<ApiError>,
) {
    if let Some(failure) = &cause {
        tenure.report(failure);
        tenure.flush().await;
    }
    tenure.log.push(Event::State(state));
    let mut patience = Patience::new();
    let committed = loop {
        let mut commit = tenure.commit(None, None);
        commit.release = Some(state);
        let failure = match commit.run().await {
            Ok(committed) => break committed,
            Err(failure) => failure,
        };
        tracing::warn!(%failure, "cannot release the session");
        tenure.describe(|summary| summary.last_failure = Some(failure.clone()));
        if state.has_ended()
            && !tenure.has_unsaved_files
            && failure.code != ErrorCode::SessionOwnedElsewhere
        {
            // Only the log is at stake, and `run` should not wait for the store to have it.
            announce_end(&mut tenure, state).await;
        }
        if let Err(failure) = patience.wait(&mut tenure, mailbox, failure).await {
            return abandon(tenure, &failure).await;
        }
    };
    tenure.apply(committed);
    tracing::info!(%state, "session released");
    tenure.show_release(state);
    tidy(&tenure, state).await;
    tenure.flush().await;
    if state.has_ended() {
        tenure.log.finish();
    }
    let base = tenure
        .last_base
        .take()
        .or_else(|| tenure.history.resume_checkpoint().cloned().map(Taken::from));
    let cause = cause.or_else(|| tenure.host.exiting.is_cancelled().then(|| Error::Exiting.into()));
    mailbox.put_back(tenure.waiters.after_sleep.drain(..));
    tenure.waiters.released(state, base, cause);
}

async fn announce_end(tenure: &mut Tenure, state: State) {
    if tenure.log.is_flushed() {
        tenure.enter(state);
    }
    tenure.herald.change(|status| status.summary.enter(state));
    tenure.flush().await;
    tenure.log.finish();
}

/// Removes the local files that the store has too. The results of a one-shot run stay in place,
/// unless that place goes with its container.
async fn tidy(tenure: &Tenure, state: State) {
    if state == State::Exited {
        tenure.host.vault.forget(&tenure.reference);
    }
    let removed = match tenure.spec.mode {
        _ if tenure.has_unsaved_files => remove(&tenure.places.tmp).await,
        Mode::Rpc => tenure.places.remove_all().await,
        _ if tenure.host.is_enclosed() => tenure.places.remove_all().await,
        Mode::Print | Mode::Json => remove(&tenure.places.private).await,
    };
    if let Err(failure) = removed {
        tracing::warn!(%failure, "local files stay");
    }
}

/// Lets go of a session without a release. Its files stay, since they may be in no checkpoint.
async fn abandon(mut tenure: Tenure, cause: &ApiError) {
    tracing::info!(%cause, "letting go of the session");
    tenure.waiters.refuse_all(cause);
    remove(&tenure.places.tmp).await.ok();
}

/// The pauses between tries at a store that is down.
struct Patience(Duration);

impl Patience {
    fn new() -> Self {
        Self(pause_after(None))
    }

    /// Refuses commands for a while, or returns `failure` if waiting will not help.
    async fn wait(
        &mut self,
        tenure: &mut Tenure,
        mailbox: &mut Mailbox,
        failure: ApiError,
    ) -> Result<()> {
        if failure.code != ErrorCode::StoreUnavailable {
            return Err(failure);
        }
        tenure.waiters.refuse_all(&failure);
        let until = Instant::now() + self.0;
        self.0 = pause_after(Some(self.0));
        loop {
            tokio::select! {
                () = sleep_until(until) => return Ok(()),
                Some(command) = mailbox.recv() => Command::refuse(command, failure.clone()),
            }
        }
    }
}
