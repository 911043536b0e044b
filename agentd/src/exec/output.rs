//! What a command has written, kept so that a client that drops can come back and lose nothing.
//!
//! The newest output is in memory. While an owner reads, the command runs at that owner's pace.
//! With none it runs on, and its older output moves to disk.

use std::{collections::VecDeque, io, path::Path};

use bytes::Bytes;
use tokio::sync::watch;

use super::spill::{Batch, Spill};
use crate::disk::unblock;

/// How far a command may get ahead of its owner.
const AHEAD_BYTES: u64 = 1 << 20;
/// How much stays after it was sent, since it may be lost in flight. Above a client's HTTP/2 window.
const REWIND_BYTES: u64 = 8 << 20;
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Writes that differ in size and stream, about 29 MiB in all.
    fn writes() -> impl Iterator<Item = (Stream, Bytes)> {
        (0..3000_usize).map(|n| {
            let stream = if n % 3 == 0 { Stream::Stderr } else { Stream::Stdout };
            (stream, vec![n as u8; if n % 5 == 0 { 50_000 } else { 1 + n % 7 }].into())
        })
    }

    async fn rest(mut reader: Reader) -> ([Vec<u8>; 2], u64) {
        let (mut streams, mut lost) = ([Vec::new(), Vec::new()], 0);
        while let Some(piece) = reader.next().await.unwrap() {
            match piece {
                Piece::Bytes(stream, bytes) => streams[stream as usize].extend_from_slice(&bytes),
                Piece::Gap(bytes) => lost += bytes,
                Piece::Ended(_) => {}
            }
        }
        (streams, lost)
    }

    #[tokio::test]
    async fn output_with_no_owner_goes_to_disk_and_comes_back_whole() {
        let (output, directory) = (Output::new(false), tempfile::tempdir().unwrap());
        let mut written = [Vec::new(), Vec::new()];
        for (stream, bytes) in writes() {
            output.room(directory.path()).await;
            written[stream as usize].extend_from_slice(&bytes);
            output.push(stream, bytes);
        }
        output.finish(Ended::default());
        let (memory, disk) = output.size();
        assert!(memory < MAX_MEMORY.0 + BATCH.0 && disk > 0);
        let (streams, lost) = rest(output.read(12_345, Reading::Once)).await;
        assert!(lost == 0 && streams[0] == written[0] && streams[1] == written[1][12_345..]);
        assert!(rest(output.read(0, Reading::Owner)).await == (written, 0));
        assert_eq!(output.size().1, 0);
        assert!(rest(output.read(0, Reading::Observer)).await.1 > 0);
    }

    #[tokio::test]
    async fn only_the_newest_owner_holds_a_command_back() {
        let output = Output::new(false);
        let has_room = || output.room(Path::new("/nonexistent")).now_or_never().is_some();
        let _stalled = output.read(0, Reading::Owner);
        output.push(Stream::Stdout, vec![0; 2 * AHEAD_BYTES as usize].into());
        assert!(!has_room());
        let mut successor = output.read(0, Reading::Owner);
        successor.next().await.unwrap();
        assert!(has_room());
    }
}
