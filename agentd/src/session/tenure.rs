//! A session while this daemon owns it: from its creation or claim to its release.

use std::{sync::Arc, time::SystemTime};

use agentd_checkpoint::{History, Journal, Root, StatCache, Store};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::{
    Host, Letter, Receipt, SessionRef, Spec, Status, Taken, Variables,
    command::{Amendment, Reply},
    feed::Herald,
    host::Places,
    inbox::{Earlier, Inbox, UsedKey},
    ledger::Ledger,
    progress::Operation,
    record::{Kind, Message, Note, Record, Summary, from_json, to_json},
    save::{CLOSING_EVENTS, Commit, Committed, Snapshot, Source},
    stored::Stored,
    waiters::Waiters,
};
use crate::{
    agent::{Captures, Profile},
    disk::unblock,
    failure::{Failure, Result},
    log::{Event, Log, MessageId, Retired, Seq, State, Writer},
    process::Frozen,
    state_dir::create_private,
};

/// The names of a checkpoint's roots.
pub const WORKSPACE: &str = "workspace";
pub const HOME: &str = "home";

/// Everything that is read of a session before it is claimed.
pub struct Opened {
    pub stored: Stored,
    pub spec: Spec,
    pub history: History,
    pub inbox: Inbox,
}

impl Opened {
    pub async fn read(host: &Host, stored: Stored) -> Result<Self, (Failure, Box<Stored>)> {
        let parts = async {
            let (spec, history) = tokio::try_join!(stored.spec(), stored.history(host))?;
            Ok((spec, Inbox::load(&stored, &history).await?, history))
        };
        match parts.await {
            Ok((spec, inbox, history)) => Ok(Self { stored, spec, history, inbox }),
            Err(failure) => Err((failure, Box::new(stored))),
        }
    }
}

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
    lease: Option<DropGuard>,
}

impl Tenure {
    /// Begins a new session's journal.
    pub async fn create(
        host: Arc<Host>,
        reference: SessionRef,
        spec: Spec,
        summary: Summary,
    ) -> Result<Self> {
        let store = match spec.no_session {
            true => Store::open(&host.places(&reference).journal.to_string_lossy()).await?,
            false => host.store_of(&reference),
        };
        let (owner, manifest, origin, pending, deliveries, recovered_at, last_seq) =
            Default::default();
        let record = Record {
            owner,
            summary,
            manifest,
            origin,
            pending,
            deliveries,
            recovered_at,
            last_seq,
        };
        let stored =
            Stored { reference, journal: Journal::new(store.clone()), record, is_destroyed: false };
        let history = History::open(store, None).await?;
        let mut tenure =
            Self::prepare(host, Opened { stored, spec, history, inbox: Inbox::default() }).await?;
        tenure.ledger.append(Kind::Create(Box::new(tenure.spec.clone())), |_| {}).await?;
        tenure.lease = Some(tenure.ledger.keep_lease());
        tenure.log.push(Event::State(State::Starting));
        tenure.herald.begin(None);
        Ok(tenure)
    }

    /// Takes the session, which enters `state`. Fails if any record was written since it was read.
    pub async fn claim(host: Arc<Host>, mut opened: Opened, state: Option<State>) -> Result<Self> {
        let before = opened.stored.status(&host, false);
        let record = &mut opened.stored.record;
        let crashed_after = record.owner.is_some().then_some(record.recovered_at);
        let mut closing_events = Vec::new();
        if crashed_after.is_some() {
            record.suspect_delivery();
            record.summary.enter(State::Failed);
            opened.inbox.deliveries = record.deliveries;
            if let Some(bytes) = opened.history.attachment(CLOSING_EVENTS).await? {
                closing_events = from_json("list of events", &bytes)?;
            }
        }
        let mut tenure = Self::prepare(host, opened).await?;
        let recovered_at = crashed_after.map(|floor| floor.max(tenure.log.last()).far_ahead());
        if let Some(seq) = recovered_at {
            tenure.recover_log(seq, closing_events);
        }
        if let Some(state) = state {
            tenure.enter(state);
        }
        let skip =
            |record: &mut Record| record.recovered_at = recovered_at.unwrap_or(record.recovered_at);
        tenure.ledger.append(Kind::Claim, skip).await?;
        tenure.lease = Some(tenure.ledger.keep_lease());
        tenure.herald.begin(Some(before));
        Ok(tenure)
    }

    async fn prepare(host: Arc<Host>, opened: Opened) -> Result<Self> {
        let Opened { stored: Stored { reference, journal, record, .. }, spec, history, inbox } =
            opened;
        let places = host.places(&reference);
        let private = places.private.clone();
        let has_unsaved_files = unblock(move || {
            let was_left = private.exists();
            create_private(&private).map(|()| was_left)
        })
        .await?;
        let log = Writer::open(places.private.clone(), history.clone()).await?;
        let status = watch::Sender::new(Status {
            reference: reference.clone(),
            summary: record.summary.clone(),
            owner: Some(host.settings.address.clone()),
            pending: inbox.len(),
            pid: None,
            approvals: Vec::new(),
            awake_for: None,
            sleeps_at: None,
            unsaved_since: None,
            last_seq: log.last(),
            queued: inbox.previews(),
            last_checkpoint: history.checkpoints().last().map(|it| Arc::new(it.clone().into())),
        });
        Ok(Self {
            log,
            herald: Herald::new(host.feed.clone(), status.clone()),
            ledger: Ledger::new(host.clone(), journal, record, status.subscribe()),
            variables: Variables::default(),
            cache: StatCache::default(),
            waiters: Waiters::default(),
            last_base: None,
            keeps_all: false,
            waking_since: None,
            lease: None,
            host,
            reference,
            spec,
            places,
            history,
            inbox,
            status,
            has_unsaved_files,
        })
    }

    /// Tells again what the journal knows and the saved log does not.
    fn recover_log(&mut self, seq: Seq, closing_events: Vec<Event>) {
        let last_saved = self.log.last();
        self.log.recover_at(seq);
        closing_events.into_iter().for_each(|event| self.log.push(event));
        for (id, message) in
            self.inbox.pending().filter(|(_, message)| message.cursor >= last_saved)
        {
            self.log.push(Event::MessageAccepted { id: *id, text: message.text.clone() });
        }
    }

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
    pub fn report(&mut self, failure: &Failure) {
        tracing::warn!(code = %failure.code, cause = super::run::without_last_words(&failure.message), "failed");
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

    fn show_inbox(&self) {
        let (pending, queued) = (self.inbox.len(), self.inbox.previews());
        self.status.send_modify(|status| (status.pending, status.queued) = (pending, queued));
    }

    /// Makes a message durable, unless it is a retry, and leaves `reply` to wait. True if the inbox
    /// grew.
    pub async fn receive(&mut self, letter: Letter, reply: Reply<Receipt>) -> bool {
        let wait = letter.wait;
        let (id, is_new) = match self.inbox.recall(&letter) {
            Ok(None) => (self.accept(letter).await, true),
            Ok(Some(Earlier::Pending(id))) => (Ok(id), false),
            Ok(Some(Earlier::Retired(used))) => {
                self.flush().await;
                answer_again(self.log.log(), used, reply);
                return false;
            }
            Err(failure) => (Err(failure), false),
        };
        match id {
            Ok(id) => self.waiters.add_sender(id, wait, reply),
            Err(failure) => {
                reply.refuse(failure);
                return false;
            }
        }
        is_new
    }

    pub async fn accept(&mut self, letter: Letter) -> Result<MessageId> {
        self.inbox.check_room(&letter)?;
        self.touch();
        let message = Message { text: letter.text, key: letter.key, cursor: self.log.last() };
        let id = MessageId(self.ledger.append(Kind::Message(message.clone()), |_| {}).await?.get());
        self.log.push(Event::MessageAccepted { id, text: message.text.clone() });
        self.inbox.push(id, message);
        self.show_inbox();
        Ok(id)
    }

    /// The directories that a checkpoint holds: the workspace, then the home.
    pub fn roots(&self) -> Result<Vec<Root>> {
        let workspace = self.status.borrow().summary.workspace.path.clone();
        Ok(vec![
            Root::new(WORKSPACE, workspace).exclude(&self.spec.exclude)?,
            Root::new(HOME, &self.places.home).exclude(self.profile()?.unsaved())?,
        ])
    }

    /// An unlabelled base.
    pub fn snapshot(&self, source: Source, captures: &Captures) -> Snapshot {
        let workspace = self.status.borrow().summary.workspace.path.clone();
        let (captures, home) = (captures.clone(), self.places.home.clone());
        let goes_on = matches!(source, Source::Running { stay_frozen: false, .. });
        let begun_at = (!goes_on).then(SystemTime::now);
        let note = Note { captures, workspace, home, begun_at, starts_anew: false };
        Snapshot { source, label: None, note: to_json(&note), is_base: true }
    }

    /// Prepares a commit. Only one may run at a time, and its result goes to `apply`.
    pub fn commit(&self, snapshot: Option<Snapshot>, retired: Option<Retired>) -> Commit {
        let (history, tracked) =
            self.host.board.track(&self.reference, Operation::Checkpoint, &self.history);
        let keep = self.host.settings.keep_checkpoints;
        Commit {
            ledger: self.ledger.clone(),
            draft: history.draft(),
            _tracked: tracked,
            cache: self.cache.clone(),
            keep_checkpoints: if self.keeps_all { usize::MAX } else { keep },
            log: self.log.unsaved(),
            last_seq: self.log.last(),
            snapshot,
            retirement: retired.map(|retired| {
                let keys = self.inbox.keys_after(retired.outcome);
                (retired, keys)
            }),
            release: None,
        }
    }

    /// Takes in what a commit made durable.
    pub fn apply(&mut self, committed: Committed) -> (Option<Taken>, Option<Frozen>) {
        let Committed { history, taken, retired, closing_events, frozen } = committed;
        self.log.committed(history.clone());
        self.history = history;
        closing_events.into_iter().for_each(|event| self.log.push(event));
        if let Some(retired) = retired {
            tracing::info!(message_id = %retired.id, outcome = ?retired.outcome, "turn saved");
            self.inbox.retire(retired.outcome);
            self.show_inbox();
            self.waiters.retired.push(retired);
        }
        if let Some(Taken { checkpoint, uploaded_bytes, duration, .. }) = &taken {
            tracing::info!(id = %checkpoint.id, uploaded_bytes, ?duration, "checkpoint taken");
            if self.history.base().is_some_and(|base| base.id == checkpoint.id) {
                self.last_base.clone_from(&taken);
            }
        }
        if let Some(taken) = taken.clone() {
            self.status.send_modify(|status| status.last_checkpoint = Some(Arc::new(taken)));
        }
        (taken, frozen)
    }
}

/// Answers a retry of a retired message from the log, which may no longer have its answer.
pub fn answer_again(log: Log, used: UsedKey, reply: Reply<Receipt>) {
    tokio::spawn(async move {
        let UsedKey { id, outcome, cursor, .. } = used;
        let (mut reader, mut found) = (log.read(cursor), None);
        while found.is_none()
            && let Ok(Some(entries)) = reader.next().await
        {
            found = entries.into_iter().find_map(|entry| match entry.event {
                Event::MessageRetired(retired) if retired.id == id => Some(retired),
                _ => None,
            });
        }
        let (answer, error) = Default::default();
        let retired = found.or(Some(Retired { id, outcome, answer, error }));
        reply.send(Ok(Receipt { id, retired, wake_failure: None }));
    });
}
