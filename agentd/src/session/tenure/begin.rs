//! Begins a tenure, by a session's first record or by a claim.

use std::{sync::Arc, time::SystemTime};

use agentd_checkpoint::{History, Journal, StatCache, Store};
use agentd_types::{ApiError, Event, Result, Seq, SessionRef, Spec, State};
use tokio::sync::watch;

use super::{Tenure, save::CLOSING_EVENTS, waiters::Waiters};
use crate::{
    disk::unblock,
    events::Writer,
    session::{
        Host, Status, Variables,
        feed::Herald,
        journal::{
            inbox::Inbox,
            ledger::Ledger,
            record::{Kind, Record, Summary, from_json},
            stored::Stored,
        },
    },
    state_dir::create_private,
};

/// Everything that is read of a session before it is claimed.
pub struct Opened {
    pub stored: Stored,
    pub spec: Spec,
    pub history: History,
    pub inbox: Inbox,
}

impl Opened {
    pub async fn read(host: &Host, stored: Stored) -> Result<Self, (ApiError, Box<Stored>)> {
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
        let record = Record::first(summary);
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
        let released_at = record.summary.state_since.filter(|_| record.owner.is_none());
        let places = host.places(&reference);
        let private = places.private.clone();
        let has_unsaved_files = unblock(move || {
            let was_left = private.exists();
            create_private(&private).map(|()| was_left)
        })
        .await?;
        let log = Writer::open(places.private.clone(), history.clone()).await?;
        let status = watch::Sender::new(Status {
            owner: Some(host.settings.address.clone()),
            last_seq: log.last(),
            queued: inbox.previews(),
            last_checkpoint: history.checkpoints().last().map(|it| Arc::new(it.clone().into())),
            ..Status::of(reference.clone(), &record)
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
            swept_by: released_at.unwrap_or_else(SystemTime::now),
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
}
