//! Appends to the log, trims it, and hands what is new to a commit.

use std::{fs::File, mem, os::unix::fs::FileExt, path::PathBuf, sync::Arc, time::SystemTime};

use agentd_checkpoint::{History, Transaction};
use agentd_types::{Entry, Event, Seq};
use rustix::fs::{FallocateFlags, fallocate};
use tokio::sync::watch;

use super::{Error, Index, Log, PREFIX, Segment, frame, read_at};
use crate::disk::unblock;

/// A segment takes no more events once it is this long.
const SEGMENT_BYTES: u64 = 1 << 20;
/// Retention: older segments are dropped.
pub(super) const MAX_SEGMENTS: usize = 256;
/// How far the agent may run ahead of the owner.
pub(super) const OWNER_WINDOW_BYTES: u64 = 8 << 20;

/// The one writer of a session's log.
pub struct Writer {
    index: watch::Sender<Index>,
    log: Log,
    file: Arc<File>,
    /// Frames that have not reached the file.
    buffer: Vec<u8>,
    last: Seq,
}

impl Writer {
    /// Continues the log in `history`, with its file in `directory`.
    pub async fn open(directory: PathBuf, history: History) -> Result<Self, Error> {
        let file = Arc::new(unblock(move || tempfile::tempfile_in(directory)).await?);
        let mut index = Index { file: Some(file.clone()), ..Index::stored(history) };
        let (mut buffer, mut last) = (Vec::new(), Seq::default());
        if let Some(segment) = index.segments.back_mut() {
            let bytes = segment.fetch(&index.history).await?;
            last = frame::decode_all(bytes.clone())?.last().ok_or(Error::Damaged)?.seq;
            buffer = bytes.into();
            segment.offset = Some(0);
        }
        let (index, receiver) = watch::channel(index);
        let log = Log { index: receiver, owner: watch::Sender::new(None) };
        let mut writer = Self { index, log, file, buffer, last };
        writer.flush().await?;
        Ok(writer)
    }

    pub fn log(&self) -> Log {
        self.log.clone()
    }

    /// The number of the last event pushed.
    pub fn last(&self) -> Seq {
        self.last
    }

    /// Goes on at `seq`, past any number that a crashed daemon may have given out.
    pub fn recover_at(&mut self, seq: Seq) {
        let last_saved = mem::replace(&mut self.last, Seq(seq.0 - 1));
        self.push(Event::Recovered { last_saved });
    }

    /// Adds an event. Readers see it after the next flush.
    pub fn push(&mut self, event: Event) {
        self.last = self.last.next();
        let start = self.buffer.len() as u64;
        frame::encode(&Entry { seq: self.last, time: SystemTime::now(), event }, &mut self.buffer);
        let length = self.buffer.len() as u64 - start;
        self.index.send_if_modified(|index| {
            match index.segments.back_mut().filter(|segment| segment.length < SEGMENT_BYTES) {
                Some(segment) => segment.length += length,
                None => {
                    let offset = Some(index.written + start);
                    index.segments.push_back(Segment { first: self.last, length, offset });
                }
            }
            false
        });
    }

    /// Writes out what was pushed. After a failure it stays buffered for the next try.
    pub async fn flush(&mut self) -> Result<(), Error> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let trimmed = self.trim();
        let (file, buffer) = (self.file.clone(), mem::take(&mut self.buffer));
        let offset = self.index.borrow().written;
        let (buffer, result) = unblock(move || {
            for (offset, length) in trimmed {
                // A file system without holes gives the space back when the session sleeps.
                let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                fallocate(&file, flags, offset, length).ok();
            }
            let result = file.write_all_at(&buffer, offset);
            (buffer, result)
        })
        .await;
        match result {
            Ok(()) => self.index.send_modify(|index| index.written += buffer.len() as u64),
            Err(_) => self.buffer = buffer,
        }
        Ok(result?)
    }

    /// Drops the segments beyond retention, and returns the ranges of the file that they held.
    fn trim(&self) -> Vec<(u64, u64)> {
        let mut ranges = Vec::new();
        self.index.send_if_modified(|index| {
            let excess = index.segments.len().saturating_sub(MAX_SEGMENTS);
            let dropped = index.segments.drain(..excess);
            ranges.extend(dropped.filter_map(|segment| Some((segment.offset?, segment.length))));
            false
        });
        ranges
    }

    pub fn is_flushed(&self) -> bool {
        self.buffer.is_empty()
    }

    /// Returns when the owner, if there is one, is close enough for more output.
    pub async fn room(&self) {
        let written = self.index.borrow().written;
        let mut owner = self.log.owner.subscribe();
        let near = |offset| written.saturating_sub(offset) < OWNER_WINDOW_BYTES;
        owner.wait_for(|pace| pace.is_none_or(|pace| near(pace.offset))).await.ok();
    }

    /// Returns once an owner is reading.
    pub async fn owned(&self) {
        self.log.owner.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Tells followers that the session has ended.
    pub fn finish(&self) {
        self.index.send_modify(|index| index.finished = true);
    }

    /// What the store lacks, including events that are pushed and not flushed.
    pub fn unsaved(&self) -> Unsaved {
        let index = self.index.borrow();
        Unsaved {
            log: self.log.clone(),
            segments: index.segments.iter().copied().collect(),
            history: index.history.clone(),
            file: self.file.clone(),
            written: index.written,
            buffer: self.buffer.clone(),
        }
    }

    /// Points readers at a newer commit, since collection may delete the packs of the older one.
    pub fn committed(&self, history: History) {
        self.index.send_modify(|index| index.history = history);
    }
}

/// The log at one moment, to be copied into a commit while the writer goes on.
pub struct Unsaved {
    log: Log,
    segments: Vec<Segment>,
    history: History,
    file: Arc<File>,
    written: u64,
    buffer: Vec<u8>,
}

impl Unsaved {
    pub async fn attach_to(self, draft: &mut Transaction) -> Result<(), Error> {
        let oldest = self.segments.first().map(Segment::name).unwrap_or_default();
        let saved: Vec<_> =
            self.history.attachments().filter(|(name, _)| name.starts_with(PREFIX)).collect();
        for (name, _) in saved.iter().filter(|(name, _)| *name < oldest.as_str()) {
            draft.remove_attachment(name);
        }
        for segment in &self.segments {
            let name = segment.name();
            let is_saved = saved.binary_search(&(name.as_str(), segment.length)).is_ok();
            let Some(offset) = segment.offset.filter(|_| !is_saved) else { continue };
            let in_file = segment.readable(self.written);
            let mut bytes = read_at(self.file.clone(), offset, in_file).await?;
            let buffered = offset.saturating_sub(self.written) as usize;
            bytes
                .extend_from_slice(&self.buffer[buffered..][..(segment.length - in_file) as usize]);
            // Retention may have punched it out meanwhile.
            if self.log.index.borrow().segments.front().is_some_and(|s| s.first <= segment.first) {
                draft.put_attachment(&name, bytes.into()).await?;
            }
        }
        Ok(())
    }
}
