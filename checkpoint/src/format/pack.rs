//! Chunks, and the packs that hold them.
//!
//! A pack is an envelope around its index, followed by zstd frames. A frame is many chunks
//! compressed together, which is what lets small files compress as well as they do in a tar.

use bytes::Bytes;

use super::cipher::Cipher;
use super::codec::{Decoder, Encoder, decode, encode};
use super::envelope::{self, Checksum, Kind, Version, checksum};
use super::id::PackId;
use super::{Decoded, Limit, Malformed, ensure};
use crate::Result;

pub const MIN_CHUNK: usize = 16 << 10;
pub const AVERAGE_CHUNK: usize = 64 << 10;
pub const MAX_CHUNK: usize = 256 << 10;
/// Writers close a frame once it holds this much, counting its part of the index.
pub const FRAME_SIZE: usize = 1 << 20;
/// Writers close a pack once it is this large.
pub const PACK_SIZE: u64 = 16 << 20;
/// The most that a chunk adds to an index.
pub const INDEX_ENTRY: usize = 35;
const MAX_FRAME: u64 = 4 << 20;
const MAX_PACK: u64 = 64 << 20;
/// What an encrypted frame is bound to. Its place is fixed by its checksum in the index.
const FRAME_CONTEXT: &[u8] = b"AGNTDF";

/// Names a run of bytes by its hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    hash: Checksum,
    pub length: u32,
}

impl Chunk {
    pub fn of(bytes: &[u8], cipher: &Cipher) -> Self {
        Self { hash: cipher.name(bytes), length: bytes.len() as u32 }
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.fixed(&self.hash);
        out.number(self.length.into());
    }

    pub fn decode(input: &mut Decoder) -> Decoded<Self> {
        let chunk = Self { hash: input.fixed()?, length: input.number(MAX_CHUNK as u64)? as u32 };
        ensure(chunk.length > 0, "a chunk is empty").map(|()| chunk)
    }
}

impl std::hash::Hash for Chunk {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write(&self.hash[..8]);
    }
}

/// A byte string that is read whole, as the chunks that it is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Blob(pub Vec<Chunk>);

impl Blob {
    pub fn size(&self) -> u64 {
        total_length(&self.0)
    }

    pub fn encode(&self, out: &mut Encoder) {
        out.list(&self.0, Chunk::encode);
    }

    pub fn decode(input: &mut Decoder) -> Decoded<Self> {
        let blob = Self(input.list(u32::MAX.into(), Chunk::decode)?);
        ensure(blob.size() <= Limit::LISTING.max, "a blob is too large").map(|()| blob)
    }
}

fn total_length(chunks: &[Chunk]) -> u64 {
    chunks.iter().map(|chunk| u64::from(chunk.length)).sum()
}

/// Listings have frames of their own, so that walking a tree reads no file contents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Content = 0,
    Listing = 1,
}

#[derive(Debug)]
pub struct Frame {
    pub class: Class,
    pub stored_size: u64,
    pub checksum: Checksum,
    pub chunks: Vec<Chunk>,
}

impl Frame {
    /// Describes the compressed bytes of `chunks`, and returns them as they are to be stored.
    pub fn seal(
        class: Class,
        chunks: Vec<Chunk>,
        compressed: Vec<u8>,
        cipher: &Cipher,
    ) -> Result<(Self, Bytes)> {
        let stored = cipher.encrypt(FRAME_CONTEXT, compressed)?;
        let (stored_size, checksum) = (stored.len() as u64, checksum(&stored));
        Ok((Self { class, stored_size, checksum, chunks }, stored.into()))
    }

    pub fn plain_size(&self) -> u64 {
        total_length(&self.chunks)
    }

    /// Verifies and decompresses the frame's stored bytes.
    pub fn open(&self, stored: &[u8], cipher: &Cipher) -> Decoded<Bytes> {
        ensure(checksum(stored) == self.checksum, "the checksum of a frame does not match")?;
        let (compressed, size) =
            (cipher.decrypt(FRAME_CONTEXT, stored)?, self.plain_size() as usize);
        let plain =
            zstd::bulk::decompress(&compressed, size).ok().filter(|plain| plain.len() == size);
        plain.map(Bytes::from).ok_or(Malformed::Damaged("a frame does not decompress"))
    }

    fn encode(&self, out: &mut Encoder) {
        out.number(self.class as u64);
        out.number(self.stored_size);
        out.fixed(&self.checksum);
        out.list(&self.chunks, Chunk::encode);
    }

    fn decode(input: &mut Decoder) -> Decoded<Self> {
        let frame = Self {
            class: if input.number(1)? == 0 { Class::Content } else { Class::Listing },
            stored_size: input.number(MAX_FRAME)?,
            checksum: input.fixed()?,
            chunks: input.list(MAX_FRAME, Chunk::decode)?,
        };
        ensure(frame.plain_size() <= MAX_FRAME, "a frame is too large").map(|()| frame)
    }
}

/// What a manifest says of a pack.
#[derive(Clone, Debug)]
pub struct PackEntry {
    pub id: PackId,
    pub size: u64,
    pub index_size: u64,
    index_checksum: Checksum,
}

impl PackEntry {
    pub fn encode(&self, out: &mut Encoder) {
        out.fixed(&self.id.0);
        out.number(self.size);
        out.number(self.index_size);
        out.fixed(&self.index_checksum);
    }

    pub fn decode(input: &mut Decoder) -> Decoded<Self> {
        let (id, size) = (PackId(input.fixed()?), input.number(MAX_PACK)?);
        Ok(Self { id, size, index_size: input.number(size)?, index_checksum: input.fixed()? })
    }
}

/// A pack whose index is in memory.
#[derive(Debug)]
pub struct Pack {
    pub entry: PackEntry,
    pub frames: Vec<Frame>,
    /// Where each frame starts, and where the last ends.
    offsets: Vec<u64>,
    pub plain_size: u64,
}

impl Pack {
    /// Describes a new pack, and returns the bytes that go before its frames.
    pub fn encode(id: PackId, frames: Vec<Frame>, cipher: &Cipher) -> Result<(Self, Bytes)> {
        let body = encode(|out| out.list(&frames, Frame::encode));
        let (index, index_checksum) = envelope::seal(Kind::Pack, Version::One, body, cipher, "")?;
        let index_size = index.len() as u64;
        let size = index_size + frames.iter().map(|frame| frame.stored_size).sum::<u64>();
        Ok((Self::new(PackEntry { id, size, index_size, index_checksum }, frames), index))
    }

    pub fn decode(entry: PackEntry, index: &[u8], cipher: &Cipher) -> Decoded<Self> {
        let body = envelope::open(Kind::Pack, index, Some(&entry.index_checksum), cipher, "")?.body;
        let pack = Self::new(entry, decode(&body, |input| input.list(MAX_PACK, Frame::decode))?);
        ensure(pack.offsets.last() == Some(&pack.entry.size), "its frames do not fill it")?;
        Ok(pack)
    }

    /// Where a frame's stored bytes are in the pack.
    pub fn range(&self, frame: usize) -> std::ops::Range<u64> {
        self.offsets[frame]..self.offsets[frame + 1]
    }

    fn new(entry: PackEntry, frames: Vec<Frame>) -> Self {
        let mut offsets = vec![entry.index_size];
        for (position, frame) in frames.iter().enumerate() {
            offsets.push(offsets[position] + frame.stored_size);
        }
        Self { plain_size: frames.iter().map(Frame::plain_size).sum(), entry, frames, offsets }
    }
}
