//! Reads the log from a cursor, at the reader's own pace.

use std::sync::atomic::{AtomicU64, Ordering};

use agentd_types::{Entry, Event, Seq};
use bytes::Bytes;
use tokio::sync::watch;

use super::{Error, Index, Pace, Segment, frame, read_at};

/// One client's place in the log.
pub struct Reader {
    index: watch::Receiver<Index>,
    cursor: Seq,
    /// The segment being read, and how many of its bytes have been.
    position: Option<(Seq, u64)>,
    pacing: Option<Pacing>,
}

impl Reader {
    pub(super) fn new(index: watch::Receiver<Index>, cursor: Seq) -> Self {
        Self { index, cursor, position: None, pacing: None }
    }

    /// Makes this the reader that the writer waits for, in place of any earlier one.
    pub(super) fn pacing(mut self, owner: watch::Sender<Option<Pace>>) -> Self {
        static READERS: AtomicU64 = AtomicU64::new(0);
        let reader = READERS.fetch_add(1, Ordering::Relaxed);
        owner.send_replace(Some(Pace { reader, offset: 0 }));
        self.pacing = Some(Pacing { reader, owner });
        self
    }

    /// The next events, at most a segment's worth. None at the present end of the log.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>, Error> {
        while let Some((segment, start, end)) = self.locate() {
            let bytes = self.load(segment, start, end).await;
            // What was trimmed during the read may have come back as zeros.
            if self.index.borrow().segments.front().is_none_or(|front| front.first > segment.first)
            {
                continue;
            }
            let mut entries = frame::decode_all(bytes?)?;
            self.position = Some((segment.first, end));
            if let (Some(pacing), Some(offset)) = (&self.pacing, segment.offset) {
                pacing.update(Some(offset + end));
            }
            entries.retain(|entry| entry.seq > self.cursor);
            if !entries.is_empty() {
                return Ok(Some(self.mark_jumps(entries)));
            }
        }
        Ok(None)
    }

    /// Waits for more events. False if this log will get none: the session has ended, gone to sleep
    /// or been read from the store.
    pub async fn grows(&mut self) -> bool {
        self.locate().is_some() || (!self.is_finished() && self.index.changed().await.is_ok())
    }

    /// Whether the session has ended.
    pub fn is_finished(&self) -> bool {
        self.index.borrow().finished
    }

    /// The next range to read: a segment, and offsets within it.
    fn locate(&mut self) -> Option<(Segment, u64, u64)> {
        let index = self.index.borrow_and_update();
        let wanted = self.position.map_or(self.cursor.next(), |(first, _)| first);
        let at = index.segments.partition_point(|segment| segment.first <= wanted);
        index.segments.iter().skip(at.saturating_sub(1)).find_map(|segment| {
            let read = self.position.filter(|(first, _)| *first == segment.first);
            let (start, end) = (read.map_or(0, |(_, read)| read), segment.readable(index.written));
            (start < end).then_some((*segment, start, end))
        })
    }

    async fn load(&self, segment: Segment, start: u64, end: u64) -> Result<Bytes, Error> {
        let history = || self.index.borrow().history.clone();
        let file = self.index.borrow().file.clone();
        match file.zip(segment.offset) {
            Some((file, offset)) => Ok(read_at(file, offset + start, end - start).await?.into()),
            None => match segment.fetch(&history()).await {
                // A commit may have moved it to another pack during the read.
                Err(_) => segment.fetch(&history()).await,
                bytes => bytes,
            },
        }
    }

    /// Advances the cursor over `entries`, adding a `Rewind` or `Gap` wherever it would be misled.
    fn mark_jumps(&mut self, entries: Vec<Entry>) -> Vec<Entry> {
        let mut marked = Vec::with_capacity(entries.len());
        for entry in entries {
            let mark = match entry.event {
                _ if entry.seq == self.cursor.next() => None,
                Event::Recovered { last_saved } if last_saved == self.cursor => None,
                Event::Recovered { last_saved } if last_saved < self.cursor => {
                    Some(Event::Rewind { to: last_saved })
                }
                _ => Some(Event::Gap { after: self.cursor }),
            };
            marked.extend(mark.map(|event| Entry { seq: Seq(entry.seq.0 - 1), event, ..entry }));
            self.cursor = entry.seq;
            marked.push(entry);
        }
        marked
    }
}

/// The owner's hold on the writer, which ends when it is dropped.
struct Pacing {
    reader: u64,
    owner: watch::Sender<Option<Pace>>,
}

impl Pacing {
    fn update(&self, offset: Option<u64>) {
        self.owner.send_if_modified(|pace| {
            let is_mine = pace.is_some_and(|pace| pace.reader == self.reader);
            if is_mine {
                *pace = offset.map(|offset| Pace { reader: self.reader, offset });
            }
            is_mine
        });
    }
}

impl Drop for Pacing {
    fn drop(&mut self) {
        self.update(None);
    }
}
