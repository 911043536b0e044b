//! Commits and wakes a session with the same steps as the daemon.

use std::path::Path;

use bytes::Bytes;

use crate::{
    CaptureOptions, History, Journal, ManifestId, Result, Root, StatCache, Store, Transaction,
};

pub struct Session {
    history: History,
    journal: Journal,
    cache: StatCache,
}

impl Session {
    pub async fn new(store: Store) -> Self {
        let history = History::open(store.clone(), None).await.unwrap();
        Self { history, journal: Journal::new(store), cache: StatCache::default() }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Makes the directory `work` the only checkpoint.
    pub async fn commit(&mut self, work: &Path) -> Result<()> {
        let mut transaction = Transaction::begin(&self.history);
        let roots = [Root::new("work", work)];
        let tree = transaction.capture(&roots, &self.cache, &CaptureOptions::default()).await?;
        let id = transaction.add_checkpoint(tree, None, Bytes::new())?;
        transaction.set_resume_checkpoint(&id)?;
        let prepared = transaction.prepare(1).await?;
        self.journal.append(prepared.history.manifest_id().unwrap().to_string().into()).await?;
        self.history = prepared.history;
        prepared.garbage.delete().await
    }
}

/// Restores the last commit to `path`, knowing nothing but the store.
pub async fn wake(store: &Store, path: &Path) -> Result<()> {
    let (_, payload) = Journal::new(store.clone()).head().await?.unwrap();
    let manifest: ManifestId = str::from_utf8(&payload).unwrap().parse()?;
    let history = History::open(store.clone(), Some(&manifest)).await?;
    let roots = [Root::new("work", path)];
    history.restore(&history.resume_checkpoint().unwrap().id, &roots, &StatCache::default()).await
}
