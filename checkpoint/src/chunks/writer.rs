//! One thread's way into a packer: cuts bytes into chunks, and compresses the new ones in frames.

use std::mem;

use fastcdc::v2020::{FastCDC, Normalization::Level1};

use super::Packer;
use crate::format::Limit;
use crate::format::pack::{
    AVERAGE_CHUNK, Blob, Chunk, Class, FRAME_SIZE, Frame, INDEX_ENTRY, MAX_CHUNK, MIN_CHUNK,
};
use crate::{Error, Result};

/// Compression is over half of a first checkpoint. Level 3 takes half as long again to save 5%.
const COMPRESSION_LEVEL: i32 = 2;

pub struct Writer<'a> {
    packer: &'a Packer,
    class: Class,
    chunks: Vec<Chunk>,
    plain: Vec<u8>,
    compressor: Option<zstd::bulk::Compressor<'static>>,
}

impl<'a> Writer<'a> {
    pub fn new(packer: &'a Packer, class: Class) -> Self {
        Self { packer, class, chunks: Vec::new(), plain: Vec::new(), compressor: None }
    }

    /// Stores the first chunk of `bytes`, which must reach [`MAX_CHUNK`] or the end of the data.
    pub fn first_chunk(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let seed = self.packer.cipher().boundary_seed();
        let chunker =
            FastCDC::with_level_and_seed(bytes, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK, Level1, seed);
        let (_, end) = chunker.cut(0, bytes.len());
        self.chunk(&bytes[..end])
    }

    /// Stores up to [`MAX_CHUNK`] bytes as one chunk.
    pub fn chunk(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let chunk = Chunk::of(bytes, self.packer.cipher());
        self.packer.check_wanted()?;
        if self.packer.claim(chunk) {
            self.chunks.push(chunk);
            self.plain.extend_from_slice(bytes);
            if self.plain.len() + self.chunks.len() * INDEX_ENTRY >= FRAME_SIZE {
                self.close_frame()?;
            }
        }
        Ok(chunk)
    }

    pub fn blob(&mut self, mut bytes: &[u8]) -> Result<Blob> {
        Limit::LISTING.check(bytes.len())?;
        let mut chunks = Vec::with_capacity(1);
        while !bytes.is_empty() {
            let chunk = self.first_chunk(bytes)?;
            bytes = &bytes[chunk.length as usize..];
            chunks.push(chunk);
        }
        Ok(Blob(chunks))
    }

    /// Hands the last frame to the packer.
    pub fn finish(mut self) -> Result<()> {
        if self.chunks.is_empty() { Ok(()) } else { self.close_frame() }
    }

    fn close_frame(&mut self) -> Result<()> {
        let stored = self.compress().map_err(|cause| Error::Local {
            action: "compress",
            path: "a frame".into(),
            cause,
        })?;
        self.plain.clear();
        let chunks = mem::take(&mut self.chunks);
        let (frame, stored) = Frame::seal(self.class, chunks, stored.into(), self.packer.cipher())?;
        self.packer.add(frame, stored)
    }

    fn compress(&mut self) -> std::io::Result<Box<[u8]>> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?),
        };
        compressor.compress(&self.plain).map(Vec::into_boxed_slice)
    }
}
