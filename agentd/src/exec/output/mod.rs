//! What a command has written, kept so that a client that drops can come back and lose nothing.
//!
//! The newest output is in memory. While an owner reads, the command runs at that owner's pace.
//! With none it runs on, and its older output moves to disk.

mod reader;
mod spill;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, io, path::Path};

use bytes::Bytes;
use tokio::sync::watch;

pub use self::reader::{Piece, Reader, Reading};
use self::spill::{Batch, Spill};
use crate::disk::unblock;

/// How far a command may get ahead of its owner.
const AHEAD_BYTES: u64 = 1 << 20;
/// How much of a service's output stays in memory. Its log has more.
const SERVICE_BYTES: u64 = 1 << 20;
/// Past either of these, the oldest output moves to disk.
const MAX_MEMORY: (u64, usize) = (12 << 20, 1 << 16);
/// Past this, a command with no owner waits for one.
const MAX_SPILLED_BYTES: u64 = 1 << 30;
const BATCH: (u64, usize) = (1 << 20, 1 << 12);
/// Writes are joined up to this size.
const SMALL_CHUNK_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone)]
pub struct Chunk {
    pub stream: Stream,
    pub bytes: Bytes,
    /// The offset after it.
    pub end: u64,
}

/// How a command ended.
#[derive(Clone, Debug, Default)]
pub struct Ended {
    pub exit_code: i32,
    pub signal: i32,
    pub timed_out: bool,
    pub cause: String,
}

#[derive(Default)]
struct Kept {
    is_service: bool,
    batches: VecDeque<Batch>,
    /// They follow the batches, from `memory_start` to `end`.
    chunks: VecDeque<Chunk>,
    memory_start: u64,
    end: u64,
    spill: Option<Spill>,
    /// The number of the owner that reads at present, and of the last there was.
    owner: (Option<u64>, u64),
    /// The cursor of the last owner.
    sent: u64,
    ended: Option<Ended>,
}

#[derive(Clone)]
pub struct Output(watch::Sender<Kept>);

impl Output {
    pub fn new(is_service: bool) -> Self {
        Self(watch::Sender::new(Kept { is_service, ..Kept::default() }))
    }

    pub fn push(&self, stream: Stream, bytes: Bytes) {
        crate::metrics::output(bytes.len());
        self.0.send_modify(|kept| {
            kept.end += bytes.len() as u64;
            let end = kept.end;
            match kept.chunks.back_mut() {
                Some(last)
                    if last.stream == stream
                        && last.bytes.len() + bytes.len() <= SMALL_CHUNK_BYTES =>
                {
                    (last.bytes, last.end) = ([&last.bytes[..], &bytes].concat().into(), end);
                }
                _ => kept.chunks.push_back(Chunk { stream, bytes, end }),
            }
            if kept.is_service {
                kept.drop_before(end.saturating_sub(SERVICE_BYTES));
            }
        });
    }

    pub fn finish(&self, ended: Ended) {
        self.0.send_modify(|kept| kept.ended = Some(ended));
    }

    pub fn ended(&self) -> Option<Ended> {
        self.0.borrow().ended.clone()
    }

    pub async fn wait(&self) {
        self.0.subscribe().wait_for(|kept| kept.ended.is_some()).await.ok();
    }

    pub fn length(&self) -> u64 {
        self.0.borrow().end
    }

    /// How many bytes it holds in memory, and how many on disk.
    pub fn size(&self) -> (u64, u64) {
        let kept = self.0.borrow();
        (kept.end - kept.memory_start, kept.spill.as_ref().map_or(0, |spill| spill.length))
    }

    /// Returns when the command may write more. Only the command's one task may call it.
    pub async fn room(&self, directory: &Path) {
        let mut changes = self.0.subscribe();
        loop {
            let (is_ahead, is_full) = {
                let kept = changes.borrow_and_update();
                (kept.owner.0.is_some() && kept.end - kept.sent > AHEAD_BYTES, kept.is_full())
            };
            if !is_ahead && !is_full {
                return;
            }
            // If the disk takes no more, only a reader can make room.
            if is_ahead || self.spill(directory).await.is_err() {
                changes.changed().await.ok();
            }
        }
    }

    async fn spill(&self, directory: &Path) -> io::Result<()> {
        let (spill, start, chunks) = {
            let kept = self.0.borrow();
            let oldest = kept.chunks.iter().take(BATCH.1.min(kept.chunks.len() - 1));
            let fits = |chunk: &&Chunk| chunk.end - kept.memory_start <= 2 * BATCH.0;
            let chunks: Vec<_> = oldest.take_while(fits).cloned().collect();
            (kept.spill.clone(), kept.memory_start, chunks)
        };
        if chunks.is_empty() || spill.as_ref().is_some_and(|it| it.length >= MAX_SPILLED_BYTES) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let directory = directory.to_owned();
        let (batch, spill) = unblock(move || -> io::Result<_> {
            let mut spill = spill.map_or_else(|| Spill::create(&directory), Ok)?;
            Ok((spill.write(start, &chunks)?, spill))
        })
        .await?;
        self.0.send_modify(|kept| {
            // An owner may have come and read on meanwhile.
            if kept.memory_start == start {
                kept.drop_chunks_before(batch.end);
                kept.batches.push_back(batch);
                kept.spill = Some(spill);
            }
        });
        Ok(())
    }
}

impl Kept {
    fn is_full(&self) -> bool {
        !self.is_service
            && (self.end - self.memory_start > MAX_MEMORY.0 || self.chunks.len() > MAX_MEMORY.1)
    }

    fn drop_before(&mut self, offset: u64) {
        while self.batches.pop_front_if(|batch| batch.end <= offset).is_some() {}
        if self.batches.is_empty() {
            self.spill = None;
            self.drop_chunks_before(offset);
        }
    }

    fn drop_chunks_before(&mut self, offset: u64) {
        while let Some(chunk) = self.chunks.pop_front_if(|chunk| chunk.end <= offset) {
            self.memory_start = chunk.end;
        }
    }
}
