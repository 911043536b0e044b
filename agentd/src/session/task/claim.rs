//! Reads a session from the store and claims it, though other daemons may do the same.

use agentd_types::{ApiError, ErrorCode, Result, State};

use super::Task;
use crate::{
    disk::unblock,
    session::{
        Variables,
        error::Error,
        journal::{
            record::Record,
            stored::{RACE_ATTEMPTS, Stored},
        },
        tenure::{Opened, Tenure},
    },
};

impl Task {
    pub(super) async fn load_free(&self) -> Result<Stored> {
        let stored = Stored::load(&self.host, &self.reference).await?;
        stored.check_free(&self.host).map(|()| stored)
    }

    pub(super) async fn open(&self, stored: Stored) -> Result<Opened> {
        match Opened::read(&self.host, stored).await {
            Ok(opened) => Ok(opened),
            Err((failure, stored)) => Err(self.unless_outrun(&stored.record, failure).await),
        }
    }

    /// An object that is missing is no damage if another daemon has collected it since `read`.
    pub(super) async fn unless_outrun(&self, read: &Record, failure: ApiError) -> ApiError {
        match Stored::has_outdated(&self.host, &self.reference, read, failure.code).await {
            true => self.outrun().await,
            false => failure,
        }
    }

    pub(super) async fn open_to_wake(&self, take_over: bool) -> Result<Opened> {
        let stored = Stored::load(&self.host, &self.reference).await?;
        stored.check_interactive()?;
        if !take_over {
            stored.check_free(&self.host)?;
        }
        self.open(stored).await
    }

    /// Tries again if another daemon wrote first but only amended the session, as for a label.
    pub(super) async fn claim(
        &mut self,
        mut opened: Opened,
        state: Option<State>,
    ) -> Result<Tenure> {
        let read = opened.stored.record.clone();
        for _ in 0..RACE_ATTEMPTS {
            let failure = match Tenure::claim(self.host.clone(), opened, state).await {
                Ok(tenure) => {
                    self.mailbox.show(Some(&tenure));
                    return Ok(tenure);
                }
                Err(failure) => failure,
            };
            let private = self.host.places(&self.reference).private;
            unblock(move || std::fs::remove_dir(private).ok()).await;
            if failure.code != ErrorCode::SessionOwnedElsewhere {
                return Err(self.unless_outrun(&read, failure).await);
            }
            let stored = self.load_free().await?;
            if !stored.record.only_amends(&read) {
                break;
            }
            opened = self.open(stored).await?;
        }
        Err(Error::TakenOver.into())
    }

    /// Also returns the state that the session goes back to if the wake fails.
    pub(super) async fn claim_to_wake(
        &mut self,
        opened: Opened,
        variables: Variables,
    ) -> Result<(Tenure, State)> {
        self.mailbox.take_seat()?;
        let record = &opened.stored.record;
        self.host.check_may_wake(&self.reference, &record.summary)?;
        let resting = if record.owner.is_some() { State::Hibernated } else { record.summary.state };
        let mut tenure = self.claim(opened, Some(State::Waking)).await?;
        tenure.variables = self.host.vault.merge(&self.reference, variables);
        Ok((tenure, resting))
    }

    /// Claims the session for a restore. A takeover races with the owner's writes, so it tries again.
    pub(super) async fn take(
        &mut self,
        take_over: bool,
        variables: Variables,
    ) -> Result<(Tenure, State)> {
        let mut attempts = if take_over { RACE_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let claimed = match self.open_to_wake(take_over).await {
                Ok(opened) => self.claim_to_wake(opened, variables.clone()).await,
                Err(failure) => Err(failure),
            };
            match claimed {
                Err(failure)
                    if failure.code == ErrorCode::SessionOwnedElsewhere && attempts > 0 => {}
                claimed => return claimed,
            }
        }
    }

    /// Names the daemon that wrote to the journal first.
    pub(super) async fn outrun(&self) -> ApiError {
        self.load_free().await.err().unwrap_or_else(|| Error::TakenOver.into())
    }
}
