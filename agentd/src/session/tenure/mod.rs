//! A session while this daemon owns it: from its creation or claim to its release.

mod begin;
mod capture;
mod commits;
mod messages;
pub mod save;
mod waiters;

use std::{sync::Arc, time::SystemTime};

use agentd_adapters::Profile;
use agentd_checkpoint::{History, StatCache};
use agentd_types::{ApiError, Event, Result, SessionRef, Spec, State};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use self::waiters::Waiters;
use super::{
    Host, Status, Taken, Variables,
    command::Amendment,
    feed::Herald,
    host::Places,
    journal::{inbox::Inbox, ledger::Ledger, record::Summary},
    run::without_last_words,
};
use crate::events::Writer;

pub use self::{begin::Opened, messages::recall_receipt};

/// The names of a checkpoint's roots.
pub const WORKSPACE: &str = "workspace";
pub const HOME: &str = "home";

pub struct Tenure {
    pub host: Arc<Host>,
    pub reference: SessionRef,
    pub spec: Spec,
    pub places: Places,
    pub variables: Variables,
    pub ledger: Ledger,
    pub history: History,
    pub cache: StatCache,
    pub inbox: Inbox,
    pub log: Writer,
    pub status: watch::Sender<Status>,
    pub herald: Herald,
    pub waiters: Waiters,
    /// The newest base that this tenure took.
    pub last_base: Option<Taken>,
    /// The home or the managed workspace may hold what no checkpoint has.
    pub has_unsaved_files: bool,
    /// Retention waits, because a rollback is under way.
    pub keeps_all: bool,
    /// When the wake began, until the agent is ready.
    pub waking_since: Option<std::time::Instant>,
    /// A time by which every earlier sandbox of the session was gone.
    pub swept_by: SystemTime,
    lease: Option<DropGuard>,
}

impl Tenure {
    pub fn profile(&self) -> Result<Arc<Profile>> {
        Ok(self.host.profiles.get(&self.spec.profile)?)
    }

    pub fn summary(&self) -> Summary {
        self.status.borrow().summary.clone()
    }

    pub fn state(&self) -> State {
        self.status.borrow().summary.state
    }

    /// Changes what `inspect` shows. The next record makes it durable.
    pub fn describe(&self, change: impl FnOnce(&mut Summary)) {
        self.status.send_modify(|status| change(&mut status.summary));
    }

    /// Changes the summary, unless `change` refuses.
    pub fn amend(&self, change: Amendment) -> Result<()> {
        let mut result = Ok(());
        self.herald.change(|status| result = change(&mut status.summary));
        result
    }

    pub fn touch(&self) {
        self.describe(|summary| summary.last_activity_at = SystemTime::now());
    }

    pub fn enter(&mut self, state: State) {
        if self.state() != state {
            tracing::info!(%state, "state changed");
            self.herald.change(|status| status.summary.enter(state));
            self.log.push(Event::State(state));
        }
    }

    /// Shows a failure in the log and in `inspect`.
    pub fn report(&mut self, failure: &ApiError) {
        tracing::warn!(code = %failure.code, cause = without_last_words(&failure.message), "failed");
        self.describe(|summary| summary.last_failure = Some(failure.clone()));
        self.log.push(Event::Error(failure.clone()));
    }

    /// Shows readers what was pushed. What cannot be written stays buffered, and a commit has it.
    pub async fn flush(&mut self) {
        match self.log.flush().await {
            Ok(()) => self.show_last_seq(),
            Err(error) => tracing::warn!(%error, "events wait in memory"),
        }
        self.waiters.announce_retired();
    }

    fn show_last_seq(&self) {
        self.status.send_if_modified(|status| {
            status.last_seq = self.log.last();
            false
        });
    }

    /// Shows that the store has the session in `state`, with no owner.
    pub fn show_release(&self, state: State) {
        self.show_last_seq();
        self.herald.change(|status| {
            status.summary.enter(state);
            status.owner = None;
        });
    }
}
