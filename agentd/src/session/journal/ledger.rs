//! The owner's side of the journal: appends records one at a time, and keeps the lease alive.

use std::{sync::Arc, time::SystemTime};

use agentd_checkpoint::{Journal, RecordNumber};
use agentd_types::{ErrorCode, Result};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep_until},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::record::{Kind, Owner, Record};
use crate::{
    metrics,
    session::{Host, Status, error::Error},
};

#[derive(Clone)]
pub struct Ledger {
    host: Arc<Host>,
    book: Arc<Mutex<Book>>,
    /// Each record takes its summary from here.
    status: watch::Receiver<Status>,
    lost: CancellationToken,
}

struct Book {
    journal: Journal,
    record: Record,
    renew_at: Instant,
}

impl Ledger {
    /// `record` is the journal's highest. Nothing is written until the first append.
    pub fn new(
        host: Arc<Host>,
        journal: Journal,
        record: Record,
        status: watch::Receiver<Status>,
    ) -> Self {
        let book = Arc::new(Mutex::new(Book { journal, record, renew_at: Instant::now() }));
        Self { host, book, status, lost: CancellationToken::new() }
    }

    /// Appends the last record, as `change` leaves it. Once this returns, no other daemon can go on
    /// from an earlier one.
    pub async fn append(
        &self,
        kind: Kind,
        change: impl FnOnce(&mut Record),
    ) -> Result<RecordNumber> {
        self.append_to(&mut *self.book.lock().await, kind, change).await
    }

    async fn append_to(
        &self,
        book: &mut Book,
        kind: Kind,
        change: impl FnOnce(&mut Record),
    ) -> Result<RecordNumber> {
        if self.lost.is_cancelled() {
            return Err(Error::TakenOver.into());
        }
        let settings = &self.host.settings;
        let mut record = book.record.clone();
        record.summary = self.status.borrow().summary.clone();
        record.owner = (!matches!(kind, Kind::Release)).then(|| Owner {
            id: self.host.state.id().to_owned(),
            address: settings.address.clone(),
            lease_ends: SystemTime::now() + settings.lease,
        });
        change(&mut record);
        book.renew_at = Instant::now() + settings.lease / 3;
        let number = match book.journal.append(record.encode(&kind)).await {
            Err(agentd_checkpoint::Error::Fenced) => {
                self.lost.cancel();
                return Err(Error::TakenOver.into());
            }
            other => other?,
        };
        record.number_as(number, &kind);
        book.record = record;
        // A message is on its way to the agent, so it leaves the tidying to the next record.
        if !matches!(kind, Kind::Message(_)) {
            book.record.trim(&mut book.journal).await;
        }
        Ok(number)
    }

    /// An object that is missing may have been collected by a new owner, which an append finds out.
    pub async fn unless_displaced<T>(&self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|failure| failure.code == ErrorCode::CheckpointCorrupt) {
            self.append(Kind::Renewal, |_| {}).await?;
        }
        result
    }

    /// Returns when another daemon is found to have claimed the session.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }

    /// Renews the lease until the session is released or lost, or the guard is dropped.
    pub fn keep_lease(&self) -> DropGuard {
        let (ledger, stop) = (self.clone(), self.lost.child_token());
        let guard = stop.clone().drop_guard();
        let renewals = async move {
            while let Some(next) = ledger.renew().await {
                if stop.run_until_cancelled(sleep_until(next)).await.is_none() {
                    break;
                }
            }
        };
        tokio::spawn(renewals.in_current_span());
        guard
    }

    /// Renews the lease if no other record has lately, and says when to look again.
    async fn renew(&self) -> Option<Instant> {
        let mut book = self.book.lock().await;
        book.record.owner.as_ref()?;
        if book.renew_at <= Instant::now()
            && let Err(error) = self.append_to(&mut book, Kind::Renewal, |_| {}).await
        {
            metrics::failure(metrics::Operation::Lease, error.code);
            tracing::warn!(%error, "cannot renew the lease");
        }
        Some(book.renew_at)
    }
}
