//! A session's event log, which continues across sandboxes.
//!
//! The log is a row of segments. Those that this daemon wrote lie in one unnamed file, so that they
//! vanish with their last reader. Each commit copies what is new into the store, and older segments
//! are read from there on demand, so a long log does not slow a wake.

mod frame;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::{collections::VecDeque, fs::File, io, os::unix::fs::FileExt, sync::Arc};

use agentd_checkpoint::History;
use agentd_types::{ApiError, ErrorCode, Seq};
use bytes::Bytes;
use tokio::sync::watch;

use crate::disk::unblock;

pub use self::{
    reader::Reader,
    writer::{Unsaved, Writer},
};

/// What the names of the log's attachments start with.
const PREFIX: &str = "log/";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the event log's file: {0}")]
    Io(#[from] io::Error),
    #[error("a segment of the event log is damaged")]
    Damaged,
    #[error(transparent)]
    Store(#[from] agentd_checkpoint::Error),
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(_) => {
                Self::new(ErrorCode::Internal, error, "Free space in the state directory.")
            }
            Error::Damaged => {
                Self::new(ErrorCode::CheckpointCorrupt, error, "Attach from a later event.")
            }
            Error::Store(error) => error.into(),
        }
    }
}

/// The readers' side of a log.
#[derive(Clone)]
pub struct Log {
    index: watch::Receiver<Index>,
    /// How far into the file the owner has read, while one is attached.
    owner: watch::Sender<Option<Pace>>,
}

impl Log {
    /// The log as a commit left it.
    pub fn stored(history: History) -> Self {
        Self { index: watch::channel(Index::stored(history)).1, owner: watch::Sender::new(None) }
    }

    /// Reads the events after `cursor`.
    pub fn read(&self, cursor: Seq) -> Reader {
        Reader::new(self.index.clone(), cursor)
    }

    /// Like `read`, but the writer waits for this reader when it falls behind.
    pub fn read_as_owner(&self, cursor: Seq) -> Reader {
        self.read(cursor).pacing(self.owner.clone())
    }
}

struct Index {
    segments: VecDeque<Segment>,
    file: Option<Arc<File>>,
    /// The end of what has reached the file. Readers see nothing beyond it.
    written: u64,
    history: History,
    /// The session has ended, so that no event will follow.
    finished: bool,
}

impl Index {
    fn stored(history: History) -> Self {
        let segments = history.attachments().filter_map(|(name, length)| {
            let first = Seq(name.strip_prefix(PREFIX)?.parse().ok()?);
            Some(Segment { first, length, offset: None })
        });
        Self { segments: segments.collect(), file: None, written: 0, history, finished: false }
    }
}

#[derive(Clone, Copy)]
struct Segment {
    first: Seq,
    length: u64,
    /// Where it starts in the file, unless it is only in the store.
    offset: Option<u64>,
}

impl Segment {
    fn name(&self) -> String {
        format!("{PREFIX}{:020}", self.first.0)
    }

    /// How much of the segment may be read once the file has `written` bytes.
    fn readable(&self, written: u64) -> u64 {
        self.offset.map_or(self.length, |offset| self.length.min(written.saturating_sub(offset)))
    }

    async fn fetch(&self, history: &History) -> Result<Bytes, Error> {
        history.attachment(&self.name()).await?.ok_or(Error::Damaged)
    }
}

#[derive(Clone, Copy)]
struct Pace {
    reader: u64,
    offset: u64,
}

async fn read_at(file: Arc<File>, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    unblock(move || {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    })
    .await
}
