//! What a session's journal holds. These types are a stored format: a new field needs a default.

use std::{path::PathBuf, time::SystemTime};

use agentd_checkpoint::{Journal, ManifestId, RecordNumber};
use agentd_sandbox::ConfinementReport;
use agentd_types::{ApiError, ExecSpec, Mode, Result, ResumeState, Seq, Spec, State, TerminalSize};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    session::{Labels, enclosure::Container, error::Error},
    workspace::Workspace,
};

const VERSION: u32 = 1;

/// Why a record was written.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Create(Box<Spec>),
    Claim,
    Message(Message),
    Commit,
    Renewal,
    Release,
    Tombstone,
}

/// An accepted message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    pub key: Option<String>,
    /// The end of the log when it came.
    pub cursor: Seq,
}

/// The whole state of a session. Every record repeats it, so the highest one is all a reader needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// None once the session is released.
    pub owner: Option<Owner>,
    pub summary: Summary,
    pub manifest: Option<ManifestId>,
    /// The record that holds the spec.
    pub origin: Option<RecordNumber>,
    /// The records of the messages in the inbox, oldest first.
    pub pending: Vec<RecordNumber>,
    /// How often the oldest message has been delivered. Zero unless a crash fell in its time.
    pub deliveries: u32,
    /// Where the log went on after the last crash.
    pub recovered_at: Seq,
    /// The last event in the manifest's log.
    #[serde(default)]
    pub last_seq: Seq,
}

impl Record {
    /// A new session's.
    pub fn first(summary: Summary) -> Self {
        Self {
            owner: None,
            summary,
            manifest: None,
            origin: None,
            pending: Vec::new(),
            deliveries: 0,
            recovered_at: Seq::default(),
            last_seq: Seq::default(),
        }
    }

    /// Deletes the records before this one, but for those that it names.
    pub async fn trim(&self, journal: &mut Journal) {
        let keep: Vec<_> = self.origin.iter().chain(&self.pending).copied().collect();
        if let Err(error) = journal.trim(&keep).await {
            tracing::debug!(%error, "old journal records stay for now");
        }
    }

    /// Adds what a record cannot say before it is written: its own number.
    pub fn number_as(&mut self, number: RecordNumber, kind: &Kind) {
        match kind {
            Kind::Create(_) => self.origin = Some(number),
            Kind::Message(_) => self.pending.push(number),
            _ => {}
        }
    }

    /// Counts a crash against the oldest message, which may have reached the agent.
    pub fn suspect_delivery(&mut self) {
        self.deliveries = self.deliveries.max(u32::from(!self.pending.is_empty()));
    }

    /// Whether the session is released, and has done nothing since the `earlier` record.
    pub fn only_amends(&self, earlier: &Self) -> bool {
        self.owner.is_none()
            && earlier.owner.is_none()
            && (&self.manifest, &self.pending, self.summary.state)
                == (&earlier.manifest, &earlier.pending, earlier.summary.state)
    }

    /// What is left once the session is destroyed.
    pub fn tombstone(&self) -> Self {
        let summary = Summary {
            confinement: None,
            last_failure: None,
            services: Vec::new(),
            labels: Labels::new(),
            request: None,
            ..self.summary.clone()
        };
        Self { owner: None, summary, manifest: None, origin: None, pending: Vec::new(), ..*self }
    }

    pub fn encode(&self, kind: &Kind) -> Bytes {
        to_json(&Envelope { version: VERSION, kind, record: self })
    }

    pub fn decode(payload: &[u8]) -> Result<(Kind, Self)> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = from_json("record", payload)?;
        if version != VERSION {
            return Err(Error::Unreadable("record", format!("its format is {version}")).into());
        }
        let Envelope { kind, record, .. } = from_json("record", payload)?;
        Ok((kind, record))
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<K, R> {
    version: u32,
    kind: K,
    record: R,
}

/// The daemon that holds a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    /// The id of its state directory.
    pub id: String,
    pub address: String,
    pub lease_ends: SystemTime,
}

/// What `list` and `inspect` show.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub state: State,
    pub mode: Mode,
    pub agent: String,
    pub workspace: Workspace,
    pub created_at: SystemTime,
    pub last_activity_at: SystemTime,
    pub exit_code: Option<i32>,
    pub confinement: Option<ConfinementReport>,
    pub last_failure: Option<ApiError>,
    pub variables: Vec<String>,
    pub ambient_variables: Vec<String>,
    /// The provider variables that were set at the first start.
    #[serde(default)]
    pub provider_variables: Vec<String>,
    pub user: Option<String>,
    pub terminal: Option<TerminalSize>,
    /// What each wake starts beside the agent.
    #[serde(default)]
    pub services: Vec<ExecSpec>,
    pub state_since: Option<SystemTime>,
    #[serde(default)]
    pub labels: Labels,
    /// The agent's stdout is a protocol that the daemon follows.
    #[serde(default)]
    pub speaks_protocol: bool,
    /// A digest of the request that made the session, by which a retry is known.
    pub request: Option<String>,
    /// Set if it may be woken only in a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
}

impl Summary {
    pub fn enter(&mut self, state: State) {
        if self.state != state {
            (self.state, self.state_since) = (state, Some(SystemTime::now()));
        }
    }
}

/// What each checkpoint remembers beside the files.
#[derive(Debug, Serialize, Deserialize)]
pub struct Note {
    pub captures: ResumeState,
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// No file that last changed before this can differ from the checkpoint. None if the processes
    /// went on, since they can write through a memory map and leave the times as they were.
    pub begun_at: Option<SystemTime>,
    /// A wake starts a new conversation.
    pub starts_anew: bool,
}

pub fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("stored types hold only plain data and UTF-8 paths").into()
}

pub fn from_json<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::Unreadable(what, error.to_string()).into())
}
