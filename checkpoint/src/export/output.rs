//! Sends an archive a window at a time.
//!
//! A tar's order is not that of the packs. The chunks of a whole window are therefore fetched
//! together, each frame once and neighbouring frames in one request.

use std::mem;
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use tokio::sync::mpsc::Sender;

use crate::chunks::{Reader, Wanted};
use crate::format::pack::Chunk;
use crate::threads::lock;
use crate::{Error, Progress, Result};

const WINDOW: usize = 16 << 20;
const MAX_PIECE: usize = 1 << 20;
/// Fetching this many frames for nothing costs less than another request.
const MAX_GAP: usize = 2;

pub struct Output<'a> {
    tar: &'a Sender<Bytes>,
    progress: &'a Progress,
    window: Vec<u8>,
    /// The chunks that the window has room for, and where.
    awaited: Vec<(usize, Chunk)>,
}

/// A run of bytes in a frame, and where in the window it goes.
struct Piece {
    in_frame: Range<usize>,
    window_offset: usize,
}

impl<'a> Output<'a> {
    pub fn new(tar: &'a Sender<Bytes>, progress: &'a Progress) -> Self {
        Self { tar, progress, window: Vec::new(), awaited: Vec::new() }
    }

    pub fn bytes(&mut self, reader: &Reader, bytes: Vec<u8>) -> Result<()> {
        self.window.extend(bytes);
        self.flush_if_full(reader)
    }

    pub fn zeros(&mut self, reader: &Reader, count: u64) -> Result<()> {
        self.window.resize(self.window.len() + count as usize, 0);
        self.flush_if_full(reader)
    }

    pub fn chunk(&mut self, reader: &Reader, chunk: Chunk) -> Result<()> {
        self.awaited.push((self.window.len(), chunk));
        self.zeros(reader, chunk.length.into())
    }

    pub fn flush(&mut self, reader: &Reader) -> Result<()> {
        let awaited = mem::take(&mut self.awaited);
        let window = Mutex::new(&mut self.window);
        reader.stream(&sort_pieces(reader, &awaited)?, |pieces, frame| {
            let mut window = lock(&window);
            for Piece { in_frame, window_offset } in pieces {
                window[*window_offset..][..in_frame.len()]
                    .copy_from_slice(&frame[in_frame.clone()]);
                self.progress.advance(in_frame.len() as u64);
            }
            Ok(())
        })?;
        for piece in self.window.chunks(MAX_PIECE) {
            self.tar.blocking_send(Bytes::copy_from_slice(piece)).or(Err(Error::Aborted))?;
        }
        self.window.clear();
        Ok(())
    }

    fn flush_if_full(&mut self, reader: &Reader) -> Result<()> {
        if self.window.len() >= WINDOW { self.flush(reader) } else { Ok(()) }
    }
}

fn sort_pieces(reader: &Reader, awaited: &[(usize, Chunk)]) -> Result<Vec<Wanted<Vec<Piece>>>> {
    let piece = |window_offset, in_frame| Piece { in_frame, window_offset };
    let mut runs = Vec::new();
    for Wanted { pack, frames } in reader.gather(awaited.iter().copied(), piece)? {
        let mut frames = frames.into_iter().peekable();
        while let Some(first) = frames.next() {
            let (mut last, mut run) = (first.0, vec![first]);
            while let Some(next) = frames.next_if(|(frame, _)| frame - last <= MAX_GAP + 1) {
                last = next.0;
                run.push(next);
            }
            runs.push(Wanted { pack: pack.clone(), frames: run });
        }
    }
    Ok(runs)
}
