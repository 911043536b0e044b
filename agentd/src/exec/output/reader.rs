//! Reads a command's output from a cursor.

use std::{collections::VecDeque, io};

use bytes::Bytes;
use tokio::sync::watch;

use super::{Batch, Chunk, Ended, Kept, Output, Stream};
use crate::disk::unblock;

/// How much stays after it was sent, since it may be lost in flight. Above a client's HTTP/2 window.
const REWIND_BYTES: u64 = 8 << 20;

pub enum Piece {
    Bytes(Stream, Bytes),
    /// This many bytes are gone.
    Gap(u64),
    Ended(Ended),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Up to what has been written by now.
    Once,
    Observer,
    Owner,
}

impl Output {
    pub fn read(&self, offset: u64, reading: Reading) -> Reader {
        let (mut owner, mut cursor, mut until) = (None, offset, None);
        self.0.send_modify(|kept| {
            cursor = offset.min(kept.end);
            until = Some(kept.end).filter(|_| reading == Reading::Once);
            if reading == Reading::Owner && !kept.is_service {
                owner = Some(kept.owner.1 + 1);
                (kept.owner, kept.sent) = ((owner, kept.owner.1 + 1), cursor);
            }
        });
        let (output, changes) = (self.clone(), self.0.subscribe());
        Reader { output, changes, cursor, until, owner, loaded: VecDeque::new(), is_over: false }
    }
}

impl Kept {
    fn find(&self, cursor: u64) -> Found {
        let start = self.batches.front().map_or(self.memory_start, |batch| batch.start);
        let batch = self.batches.get(self.batches.partition_point(|batch| batch.end <= cursor));
        let chunk = self.chunks.get(self.chunks.partition_point(|chunk| chunk.end <= cursor));
        match (batch, chunk) {
            _ if cursor < start => Found::Gap(start),
            (Some(batch), _) => Found::OnDisk(batch.clone()),
            (None, Some(chunk)) => Found::Chunk(chunk.clone()),
            (None, None) => Found::End(self.ended.clone()),
        }
    }
}

/// What lies at a cursor.
enum Found {
    /// Nothing is kept before this offset.
    Gap(u64),
    OnDisk(Batch),
    Chunk(Chunk),
    End(Option<Ended>),
}

pub struct Reader {
    output: Output,
    changes: watch::Receiver<Kept>,
    cursor: u64,
    until: Option<u64>,
    /// Its number, if it is or was the owner.
    owner: Option<u64>,
    /// What is left of a batch from the disk.
    loaded: VecDeque<Chunk>,
    is_over: bool,
}

impl Reader {
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    pub async fn next(&mut self) -> io::Result<Option<Piece>> {
        while !self.is_over {
            let found = match self.loaded.pop_front() {
                Some(chunk) => Found::Chunk(chunk),
                None => self.changes.borrow_and_update().find(self.cursor),
            };
            match found {
                Found::End(Some(ended)) => {
                    self.is_over = true;
                    return Ok(Some(Piece::Ended(ended)));
                }
                _ if self.until.is_some_and(|until| self.cursor >= until) => break,
                Found::End(None) => drop(self.changes.changed().await),
                Found::Gap(start) => return Ok(Some(Piece::Gap(self.advance(start)))),
                Found::OnDisk(batch) => {
                    self.loaded = unblock(move || batch.read()).await?.into();
                    self.loaded.retain(|chunk| chunk.end > self.cursor);
                }
                Found::Chunk(Chunk { stream, bytes, end }) => {
                    let unread = self.advance(end) as usize;
                    return Ok(Some(Piece::Bytes(stream, bytes.slice(bytes.len() - unread..))));
                }
            }
        }
        Ok(None)
    }

    /// Returns how far that was.
    fn advance(&mut self, to: u64) -> u64 {
        self.as_owner(|kept| {
            kept.sent = to;
            kept.drop_before(to.saturating_sub(REWIND_BYTES));
        });
        to - std::mem::replace(&mut self.cursor, to)
    }

    fn as_owner(&self, change: impl FnOnce(&mut Kept)) {
        if self.owner.is_some() {
            self.output.0.send_if_modified(|kept| {
                (kept.owner.0 == self.owner).then(|| change(kept)).is_some()
            });
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.as_owner(|kept| kept.owner.0 = None);
    }
}
