//! Settles a session that this daemon held when it died.

use agentd_types::{Mode, Result, ResumeState, State};

use super::{
    Task,
    destroy::destroy,
    life::{release, save_last},
    wake::put_to_sleep,
};
use crate::{
    disk::unblock,
    session::{Restoration, Variables, error::Error, host::remove, journal::stored::Stored},
};

impl Task {
    /// Wakes it if it has work, and otherwise saves what it left and releases it.
    pub(super) async fn recover(&mut self) -> Result<()> {
        let places = self.host.places(&self.reference);
        // No checkpoint needs these, whoever holds the session now and even if the store is down.
        if let Err(failure) = remove(&places.tmp).await {
            tracing::warn!(%failure, "temporary files stay");
        }
        let Some(stored) = Stored::find(&self.host, &self.reference).await? else {
            if tokio::fs::try_exists(&places.journal).await.unwrap_or(false) {
                return places.remove_all().await;
            }
            // It was never created, or belongs to another store. Only an empty directory is litter.
            unblock(move || std::fs::remove_dir(places.private).ok()).await;
            return Ok(());
        };
        if stored.is_destroyed {
            return destroy(&self.host, &self.reference).await;
        }
        if stored.record.owner.as_ref().is_none_or(|owner| owner.id != self.host.state.id()) {
            return Ok(());
        }
        let opened = self.open(stored).await?;
        if opened.history.resume_checkpoint().is_none()
            && opened.stored.record.summary.workspace.restoring
        {
            // A fork that was never finished, nor shown to anyone.
            return destroy(&self.host, &self.reference).await;
        }
        if opened.inbox.len() > 0 && self.mailbox.take_seat().is_ok() {
            let (tenure, resting) = self.claim_to_wake(opened, Variables::default()).await?;
            self.wake(tenure, resting, &Restoration::default(), None).await;
            return Ok(());
        }
        let mut tenure = self.claim(opened, None).await?;
        tenure.describe(|summary| {
            // The state directory may have been mounted elsewhere since.
            if summary.workspace.managed && summary.container.is_none() {
                summary.workspace.path = places.managed_workspace;
            }
        });
        let (state, failure) = if tenure.spec.mode == Mode::Rpc {
            (State::Hibernated, put_to_sleep(&mut tenure).await.err())
        } else {
            let unsaved =
                save_last(&mut tenure, &mut self.mailbox, &ResumeState::new(), None).await;
            (State::Failed, unsaved.err().or(Some(Error::Crashed("its daemon died".into()).into())))
        };
        release(tenure, &mut self.mailbox, state, failure).await;
        Ok(())
    }
}
