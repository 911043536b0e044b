//! A session as the store has it, read without claiming it.

use std::time::SystemTime;

use agentd_checkpoint::{History, Journal, RecordNumber};
use agentd_client::Address;
use agentd_types::{ErrorCode, Mode, Result, SandboxDirectory, SessionRef, Spec, State};

use super::record::{Kind, Record, Summary};
use crate::session::{Host, Status, error::Error};

/// How often to read the journal again when another daemon wrote to it meanwhile.
pub const RACE_ATTEMPTS: usize = 5;

/// The highest record of a session's journal.
pub struct Stored {
    pub reference: SessionRef,
    /// Positioned to append after that record.
    pub journal: Journal,
    pub record: Record,
    pub is_destroyed: bool,
}

impl Stored {
    /// None if the reference was never used.
    pub async fn find(host: &Host, reference: &SessionRef) -> Result<Option<Self>> {
        let found = Self::read(host, reference).await?;
        let in_container = found.as_ref().filter(|it| it.record.summary.container.is_some());
        let Some(lost) = in_container.and_then(|it| it.record.owner.as_ref()) else {
            return Ok(found);
        };
        if host.is_enclosed()
            || !container_is_gone(&host.sandbox_directory(reference), &lost.id).await
        {
            return Ok(found);
        }
        // Its lease is over, unless it released the session or got a successor in the meantime.
        let mut again = Self::read(host, reference).await?;
        if let Some(owner) = again.as_mut().and_then(|it| it.record.owner.as_mut())
            && owner.lease_ends == lost.lease_ends
        {
            owner.lease_ends = owner.lease_ends.min(SystemTime::now());
        }
        Ok(again)
    }

    async fn read(host: &Host, reference: &SessionRef) -> Result<Option<Self>> {
        let mut journal = Journal::new(host.store_of(reference));
        let Some((number, payload)) = journal.head().await? else { return Ok(None) };
        let (kind, mut record) = Record::decode(&payload)?;
        record.number_as(number, &kind);
        let is_destroyed = matches!(kind, Kind::Tombstone);
        Ok(Some(Self { reference: reference.clone(), journal, record, is_destroyed }))
    }

    pub async fn load(host: &Host, reference: &SessionRef) -> Result<Self> {
        let found = Self::find(host, reference).await?.filter(|stored| !stored.is_destroyed);
        found.ok_or_else(|| Error::NotFound(reference.clone()).into())
    }

    /// The session and the history that its highest record names.
    pub async fn with_history(host: &Host, reference: &SessionRef) -> Result<(Self, History)> {
        loop {
            let stored = Self::load(host, reference).await?;
            match stored.history(host).await {
                Err(failure) if stored.is_outdated_by(host, failure.code).await => {}
                history => return Ok((stored, history?)),
            }
        }
    }

    pub async fn kind_of(&self, number: RecordNumber) -> Result<Kind> {
        Ok(Record::decode(&self.journal.read(number).await?)?.0)
    }

    pub async fn spec(&self) -> Result<Spec> {
        if let Some(origin) = self.record.origin
            && let Kind::Create(spec) = self.kind_of(origin).await?
        {
            return Ok(*spec);
        }
        Err(Error::Unreadable("spec", "the journal does not begin with one".into()).into())
    }

    pub async fn history(&self, host: &Host) -> Result<History> {
        Ok(History::open(host.store_of(&self.reference), self.record.manifest.as_ref()).await?)
    }

    /// Appends `summary` with no claim, and leaves the owner and the lease as they are.
    pub async fn rewrite(&mut self, summary: Summary) -> Result<()> {
        self.record.summary = summary;
        self.journal.append(self.record.encode(&Kind::Renewal)).await?;
        self.record.trim(&mut self.journal).await;
        Ok(())
    }

    /// Whether `error`, met while reading what this record names, may only mean that the owner has
    /// committed again and collected it.
    pub async fn is_outdated_by(&self, host: &Host, error: ErrorCode) -> bool {
        Self::has_outdated(host, &self.reference, &self.record, error).await
    }

    /// The same for a record that was `read` earlier.
    pub async fn has_outdated(
        host: &Host,
        reference: &SessionRef,
        read: &Record,
        error: ErrorCode,
    ) -> bool {
        let is_newer = |Self { record, is_destroyed, .. }| {
            is_destroyed || record.manifest != read.manifest || record.pending != read.pending
        };
        error == ErrorCode::CheckpointCorrupt
            && Self::find(host, reference).await.ok().flatten().is_some_and(is_newer)
    }

    /// Refuses if another daemon holds the session. A record that names this daemon is from before
    /// a crash, because only the session's one task asks.
    pub fn check_free(&self, host: &Host) -> Result<()> {
        match &self.record.owner {
            Some(owner) if owner.id != host.state.id() && owner.lease_ends > SystemTime::now() => {
                Err(Error::OwnedBy(owner.address.clone()).into())
            }
            _ => Ok(()),
        }
    }

    pub fn check_interactive(&self) -> Result<()> {
        match self.record.summary.mode {
            Mode::Rpc => Ok(()),
            mode => Err(Error::NotInteractive(mode).into()),
        }
    }

    /// `has_task` says whether this daemon is at work on the session.
    pub fn status(&self, host: &Host, has_task: bool) -> Status {
        let mut status = Status::of(self.reference.clone(), &self.record);
        let owner = self.record.owner.as_ref();
        let has_crashed = owner.is_some_and(|owner| match owner.id == host.state.id() {
            true => !has_task,
            false => owner.lease_ends <= SystemTime::now(),
        });
        if has_crashed {
            status.summary.state = State::Failed;
            status.summary.state_since = owner.map(|owner| owner.lease_ends.min(SystemTime::now()));
        }
        status
    }
}

/// Whether `owner` is the id of this directory's daemon, and that daemon no longer listens.
async fn container_is_gone(directory: &SandboxDirectory, owner: &str) -> bool {
    let id = tokio::fs::read_to_string(directory.id_file()).await;
    id.is_ok_and(|id| id == owner) && Address::Unix(directory.socket()).probe().await.is_err()
}
