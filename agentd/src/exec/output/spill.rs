//! Output that waits on disk, in an unnamed file, for a client that has dropped.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc};

use bytes::{Buf, BufMut, Bytes};

use super::{Chunk, Stream};

/// The next free place in the file.
#[derive(Clone)]
pub struct Spill {
    file: Arc<File>,
    pub length: u64,
}

/// Chunks that were written together, and are read together.
#[derive(Clone)]
pub struct Batch {
    file: Arc<File>,
    position: u64,
    length: usize,
    /// The offsets of the output that it holds.
    pub start: u64,
    pub end: u64,
}

impl Spill {
    pub fn create(directory: &Path) -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile_in(directory)?), length: 0 })
    }

    /// `chunks` follow each other from `start` on.
    pub fn write(&mut self, start: u64, chunks: &[Chunk]) -> io::Result<Batch> {
        let (mut bytes, mut end) = (Vec::new(), start);
        for chunk in chunks {
            bytes.put_u8(u8::from(chunk.stream == Stream::Stderr));
            bytes.put_u32(chunk.bytes.len() as u32);
            bytes.put_slice(&chunk.bytes);
            end = chunk.end;
        }
        let (file, position, length) = (self.file.clone(), self.length, bytes.len());
        file.write_all_at(&bytes, position)?;
        self.length += length as u64;
        Ok(Batch { file, position, length, start, end })
    }
}

impl Batch {
    pub fn read(&self) -> io::Result<Vec<Chunk>> {
        let mut bytes = vec![0; self.length];
        self.file.read_exact_at(&mut bytes, self.position)?;
        let (mut bytes, mut end, mut chunks) = (Bytes::from(bytes), self.start, Vec::new());
        while bytes.has_remaining() {
            let stream = if bytes.get_u8() == 0 { Stream::Stdout } else { Stream::Stderr };
            let length = bytes.get_u32();
            end += u64::from(length);
            chunks.push(Chunk { stream, bytes: bytes.split_to(length as usize), end });
        }
        Ok(chunks)
    }
}
