//! Reads a session's checkpoints from the store, whoever owns the session.

use std::path::PathBuf;

use agentd_checkpoint::{Change, Checkpoint, CheckpointId, History, VerifyReport};
use agentd_types::{ApiError, Result, SessionRef};
use bytes::Bytes;
use tokio::sync::mpsc;

use super::{Presence, Registry};
use crate::{
    files::FileSource,
    session::{
        Command, Status,
        error::Error,
        journal::stored::{RACE_ATTEMPTS, Stored},
        progress::Operation,
        task::fork::Fork,
        tenure::WORKSPACE,
    },
};

/// How many pieces of a stream are read ahead of its client.
const READ_AHEAD: usize = 4;

/// One session's history, as of its last commit.
pub struct Archive {
    registry: Registry,
    stored: Stored,
    pub history: History,
    attempts: usize,
}

impl Archive {
    pub async fn open(registry: &Registry, reference: &SessionRef) -> Result<Self> {
        let (stored, history) = Stored::with_history(registry.host(), reference).await?;
        Ok(Self { registry: registry.clone(), stored, history, attempts: RACE_ATTEMPTS })
    }

    /// Opens the archive after a new checkpoint, if none is `wanted` and the agent runs here.
    pub async fn open_fresh(
        registry: &Registry,
        reference: &SessionRef,
        wanted: Option<CheckpointId>,
    ) -> Result<Self> {
        if wanted.is_none()
            && matches!(registry.presence(reference), Presence::Owned(status, _) if status.pid.is_some())
        {
            registry.ask(reference, |reply| Command::Checkpoint { label: None, reply }).await?;
        }
        Self::open(registry, reference).await
    }

    /// `wanted`, or else the base. With `in_turn`, a later snapshot of a turn comes before the base.
    pub fn choose(&self, wanted: Option<CheckpointId>, in_turn: bool) -> Result<CheckpointId> {
        let newest = self.history.checkpoints().last().filter(|it| in_turn && it.label.is_none());
        match wanted {
            Some(id) => Ok(self.history.find(&id)?.id),
            None => Ok(newest.or(self.history.resume_checkpoint()).ok_or(Error::NoCheckpoint)?.id),
        }
    }

    /// Moves on to the newest commit if that may explain `failure`, and otherwise returns it.
    async fn catch_up(&mut self, failure: ApiError) -> Result<()> {
        let host = self.registry.host();
        if self.attempts == 0 || !self.stored.is_outdated_by(host, failure.code).await {
            return Err(failure);
        }
        self.attempts -= 1;
        (self.stored, self.history) = Stored::with_history(host, &self.stored.reference).await?;
        Ok(())
    }

    fn track(&self, operation: Operation) -> (History, impl Send + use<>) {
        self.registry.host().board.track(&self.stored.reference, operation, &self.history)
    }

    /// The workspace of the base, unless another daemon has newer files.
    pub async fn base_files(mut self) -> Result<FileSource> {
        loop {
            self.stored.check_free(self.registry.host())?;
            let checkpoint = self.choose(None, false)?;
            match self.history.browse(&checkpoint, WORKSPACE).await {
                Ok(top) => {
                    let workspace = self.stored.record.summary.workspace.path;
                    return Ok(FileSource::Checkpoint { checkpoint, root: top, workspace });
                }
                Err(error) => self.catch_up(error.into()).await?,
            }
        }
    }

    pub async fn verify(mut self) -> Result<VerifyReport> {
        loop {
            let (history, _tracked) = self.track(Operation::Verify);
            let checked = async {
                self.stored.spec().await?;
                for &number in &self.stored.record.pending {
                    self.stored.kind_of(number).await?;
                }
                Ok(history.verify().await?)
            };
            match checked.await {
                Ok(verified) => return Ok(verified),
                Err(failure) => self.catch_up(failure).await?,
            }
        }
    }

    pub async fn fork(
        mut self,
        wanted: Option<CheckpointId>,
        directory: Option<PathBuf>,
    ) -> Result<Status> {
        self.stored.check_interactive()?;
        loop {
            let (source, _tracked) = self.track(Operation::Fork);
            let fork = Box::new(Fork {
                parent: self.stored.reference.clone(),
                spec: self.stored.spec().await?,
                summary: self.stored.record.summary.clone(),
                directory: directory.clone(),
                source,
                id: self.choose(wanted, false)?,
            });
            let reference = SessionRef::random()?;
            match self.registry.ask(&reference, |reply| Command::Fork(fork, reply)).await {
                Ok(()) => return self.registry.get(&reference).await,
                Err(failure) => self.catch_up(failure).await?,
            }
        }
    }

    /// Fills in the ends of a diff. By default it shows the last change to the workspace.
    pub fn span(
        &self,
        from: Option<CheckpointId>,
        to: Option<CheckpointId>,
    ) -> Result<[CheckpointId; 2]> {
        let all = self.history.checkpoints();
        let to = match to {
            Some(id) => self.history.find(&id)?,
            None => all.last().ok_or(Error::NoCheckpoint)?,
        };
        let differs = |other: &&Checkpoint| !other.tree().same_root(to.tree(), WORKSPACE);
        let from = match from {
            Some(id) => self.history.find(&id)?,
            None => all
                .iter()
                .take_while(|other| other.id != to.id)
                .filter(differs)
                .last()
                .unwrap_or(to),
        };
        Ok([from.id, to.id])
    }

    pub fn diff(self, [from, to]: [CheckpointId; 2]) -> mpsc::Receiver<Result<Change>> {
        self.stream(None, move |history, out| async move {
            history.diff(&from, &to, WORKSPACE, out).await
        })
    }

    pub fn export(self, id: CheckpointId) -> mpsc::Receiver<Result<Bytes>> {
        let export =
            move |history: History, out| async move { history.export(&id, WORKSPACE, out).await };
        self.stream(Some(Operation::Export), export)
    }

    /// Runs `produce` in the background. If collection overtakes it, it runs again on the newer
    /// commit, where it yields the same items, and those already passed on are skipped.
    fn stream<T: Resumable, F>(
        mut self,
        operation: Option<Operation>,
        produce: impl Fn(History, mpsc::Sender<T>) -> F + Send + 'static,
    ) -> mpsc::Receiver<Result<T>>
    where
        F: Future<Output = agentd_checkpoint::Result<()>> + Send,
    {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        tokio::spawn(async move {
            let mut sent = 0;
            loop {
                let (history, _tracked) = operation.map(|operation| self.track(operation)).unzip();
                let (out, items) = mpsc::channel(READ_AHEAD);
                let producing = produce(history.unwrap_or_else(|| self.history.clone()), out);
                let (Err(error), ()) = tokio::join!(producing, forward(items, &sender, &mut sent))
                else {
                    return;
                };
                if let Err(failure) = self.catch_up(error.into()).await {
                    sender.send(Err(failure)).await.ok();
                    return;
                }
            }
        });
        receiver
    }
}

/// Passes on what comes after the first `sent` units of `items`, and counts it.
async fn forward<T: Resumable>(
    mut items: mpsc::Receiver<T>,
    to: &mpsc::Sender<Result<T>>,
    sent: &mut usize,
) {
    let mut seen = 0;
    while let Some(item) = items.recv().await {
        let repeated = *sent - seen.min(*sent);
        seen += item.units();
        if seen > *sent && to.send(Ok(item.without_first(repeated))).await.is_err() {
            return;
        }
        *sent = seen.max(*sent);
    }
}

/// An item of a stream that can be taken up again part-way.
trait Resumable: Send + 'static {
    fn units(&self) -> usize;
    fn without_first(self, units: usize) -> Self;
}

impl Resumable for Bytes {
    fn units(&self) -> usize {
        self.len()
    }

    fn without_first(self, units: usize) -> Self {
        self.slice(units..)
    }
}

impl Resumable for Change {
    fn units(&self) -> usize {
        1
    }

    fn without_first(self, _: usize) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_second_run_goes_on_where_the_first_stopped_however_it_is_cut() {
        let (sender, mut receiver) = mpsc::channel(8);
        let mut sent = 0;
        for pieces in [&["ab", "c"][..], &["a", "bcd", "ef"]] {
            let (out, items) = mpsc::channel(8);
            pieces.iter().for_each(|piece| out.try_send(Bytes::from(*piece)).unwrap());
            drop(out);
            forward(items, &sender, &mut sent).await;
        }
        let pieces: Vec<_> = std::iter::from_fn(|| receiver.try_recv().ok()?.ok()).collect();
        assert_eq!(pieces.concat(), b"abcdef");
    }
}
