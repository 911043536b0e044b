//! Destroys a session.

use agentd_types::{Result, SessionRef, State};

use crate::session::{
    Host,
    error::Error,
    feed::Change,
    host::remove,
    journal::{
        record::Kind,
        stored::{RACE_ATTEMPTS, Stored},
    },
};

/// Appends the permanent tombstone, then deletes all else but a borrowed workspace.
pub async fn destroy(host: &Host, reference: &SessionRef) -> Result<()> {
    for _ in 0..RACE_ATTEMPTS {
        let found = Stored::find(host, reference).await?;
        let mut stored = found.ok_or_else(|| Error::NotFound(reference.clone()))?;
        if !stored.is_destroyed {
            stored.check_free(host)?;
            match stored.journal.append(stored.record.tombstone().encode(&Kind::Tombstone)).await {
                Err(agentd_checkpoint::Error::Fenced) => continue,
                appended => appended?,
            };
            let mut last = stored.status(host, true);
            if last.owner.take().is_some() {
                last.summary.enter(State::Exited);
            }
            host.feed.tell(Change::Destroyed(last));
        }
        stored.journal.erase().await?;
        host.vault.forget(reference);
        tracing::info!("session destroyed");
        remove(host.sandbox_directory(reference).path()).await?;
        return host.places(reference).remove_all().await;
    }
    Err(Error::TakenOver.into())
}
