//! Reads chunks: one by one through a cache of frames, or in bulk in the order of the packs.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{Index, Location};
use crate::format::codec::decode;
use crate::format::directory::Directory;
use crate::format::id::PackId;
use crate::format::manifest::Attachment;
use crate::format::pack::{Blob, Chunk, Pack};
use crate::format::{Malformed, ensure};
use crate::store::Folder;
use crate::threads::{self, join};
use crate::{Error, Progress, Result, Store};

const CACHE_SIZE: usize = 24 << 20;
/// A bulk read fetches a pack in parts of this size. The allocator keeps a buffer or two for each
/// thread that has fetched, so whole packs would cost about 100 MiB.
const FETCH_SIZE: u64 = 4 << 20;

/// Some frames of one pack, in order, each with what the caller wants of it.
pub struct Wanted<T> {
    pub pack: Arc<Pack>,
    pub frames: Vec<(usize, T)>,
}

impl<T> Wanted<T> {
    /// The frames, in runs that take one request each.
    fn parts(&self) -> impl Iterator<Item = (&Pack, &[(usize, T)])> {
        let part = |frame: usize| self.pack.range(frame).start / FETCH_SIZE;
        self.frames.chunk_by(move |a, b| part(a.0) == part(b.0)).map(|frames| (&*self.pack, frames))
    }
}

pub struct Reader {
    store: Store,
    runtime: Handle,
    index: Index,
    /// The object to blame when intact chunks make no sense together.
    manifest: String,
    cache: HashMap<(PackId, usize), Bytes>,
    oldest_first: VecDeque<(PackId, usize)>,
    cached_bytes: usize,
    progress: Progress,
}

impl Reader {
    pub fn new(store: Store, runtime: Handle, index: Index, manifest: String) -> Self {
        let (cache, oldest_first, progress) = Default::default();
        Self { store, runtime, index, manifest, cache, oldest_first, cached_bytes: 0, progress }
    }

    /// Makes [`Self::stream`] report the uncompressed size of its frames.
    pub fn reporting_to(self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self }
    }

    pub fn damaged(&self, fault: Malformed) -> Error {
        self.store.damaged(Folder::Data, &self.manifest, fault)
    }

    pub fn locate(&self, chunk: &Chunk) -> Result<Location<'_>> {
        let absent = Malformed::Damaged("it needs a chunk that is in none of its packs");
        self.index.locate(chunk).ok_or_else(|| self.damaged(absent))
    }

    pub fn chunk(&mut self, chunk: &Chunk) -> Result<Bytes> {
        let Location { pack, frame, offset } = self.locate(chunk)?;
        let pack = pack.clone();
        let bytes = self.frame(&pack, frame)?.slice(offset..offset + chunk.length as usize);
        // With this check no listing can contain itself, whatever an index claims.
        ensure(Chunk::of(&bytes, self.store.cipher()) == *chunk, "a chunk does not match its hash")
            .map_err(|fault| self.damaged_pack(&pack, fault))?;
        Ok(bytes)
    }

    pub fn blob(&mut self, blob: &Blob) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for chunk in &blob.0 {
            bytes.extend_from_slice(&self.chunk(chunk)?);
        }
        Ok(bytes)
    }

    pub fn directory(&mut self, listing: &Blob) -> Result<Directory> {
        Directory::decode(&self.blob(listing)?).map_err(|fault| self.damaged(fault))
    }

    /// The chunks of an attachment.
    pub fn attachment(&mut self, attachment: &Attachment) -> Result<Blob> {
        decode(&self.chunk(&attachment.list)?, |input| {
            let blob = Blob::decode(input)?;
            ensure(blob.size() == attachment.size, "an attachment has the wrong size")
                .map(|()| blob)
        })
        .map_err(|fault| self.damaged(fault))
    }

    /// Sorts what is wanted of some chunks by pack and frame. `piece` also gets the place of the
    /// chunk in its decompressed frame.
    pub fn gather<T, P>(
        &self,
        chunks: impl IntoIterator<Item = (T, Chunk)>,
        piece: impl Fn(T, Range<usize>) -> P,
    ) -> Result<Vec<Wanted<Vec<P>>>> {
        let mut packs = HashMap::new();
        for (want, chunk) in chunks {
            let Location { pack, frame, offset } = self.locate(&chunk)?;
            let (_, frames) =
                packs.entry(pack.entry.id).or_insert_with(|| (pack, BTreeMap::<_, Vec<_>>::new()));
            frames
                .entry(frame)
                .or_default()
                .push(piece(want, offset..offset + chunk.length as usize));
        }
        let wanted = packs.into_values().map(|(pack, frames)| Wanted {
            pack: pack.clone(),
            frames: frames.into_iter().collect(),
        });
        Ok(wanted.collect())
    }

    /// Hands every wanted frame to `work`, on all cores. Each request runs while the frames of
    /// the one before it are worked on.
    pub fn stream<T: Sync>(
        &self,
        wanted: &[Wanted<T>],
        work: impl Fn(&T, Bytes) -> Result<()> + Sync,
    ) -> Result<()> {
        for Wanted { pack, frames } in wanted {
            self.progress
                .expect(frames.iter().map(|(frame, _)| pack.frames[*frame].plain_size()).sum());
        }
        let mut fetches = wanted.iter().flat_map(Wanted::parts).filter_map(|(pack, frames)| {
            let (first, last) = (frames.first()?.0, frames.last()?.0);
            Some((pack, frames, pack.range(first).start, self.fetch(pack, first, last)))
        });
        let mut next = fetches.next();
        while let Some((pack, frames, start, fetch)) = next {
            let stored = self.runtime.block_on(join(fetch))?;
            next = fetches.next();
            threads::map(frames, |(frame, want)| {
                work(want, self.open(pack, *frame, &stored, start)?)
                    .map(|()| self.progress.advance(pack.frames[*frame].plain_size()))
            })?;
        }
        Ok(())
    }

    /// Checks a whole pack: its size, its index, and the hash of every chunk.
    pub fn check_whole(&self, pack: &Pack, stored: &[u8]) -> Result<()> {
        let damaged = |fault| self.damaged_pack(pack, fault);
        ensure(stored.len() as u64 == pack.entry.size, "it has the wrong size").map_err(damaged)?;
        let index = &stored[..pack.entry.index_size as usize];
        Pack::decode(pack.entry.clone(), index, self.store.cipher()).map_err(damaged)?;
        let frames: Vec<_> = pack.frames.iter().enumerate().collect();
        let checked = threads::map(&frames, |(position, frame)| {
            let mut plain = self.open(pack, *position, stored, 0)?;
            let matches = |chunk: &Chunk| {
                Chunk::of(&plain.split_to(chunk.length as usize), self.store.cipher()) == *chunk
            };
            ensure(frame.chunks.iter().all(matches), "a chunk does not match its hash")
                .map_err(damaged)
        });
        checked.map(drop)
    }

    fn frame(&mut self, pack: &Pack, frame: usize) -> Result<Bytes> {
        let key = (pack.entry.id, frame);
        if let Some(plain) = self.cache.get(&key) {
            return Ok(plain.clone());
        }
        let stored = self.runtime.block_on(join(self.fetch(pack, frame, frame)))?;
        let plain = self.open(pack, frame, &stored, pack.range(frame).start)?;
        self.cached_bytes += plain.len();
        while self.cached_bytes > CACHE_SIZE
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.cached_bytes -= self.cache.remove(&oldest).map_or(0, |evicted| evicted.len());
        }
        self.oldest_first.push_back(key);
        self.cache.insert(key, plain.clone());
        Ok(plain)
    }

    fn fetch(&self, pack: &Pack, first: usize, last: usize) -> JoinHandle<Result<Bytes>> {
        let (store, name) = (self.store.clone(), pack.entry.id.object());
        let range = pack.range(first).start..pack.range(last).end;
        self.runtime.spawn(async move { store.read(Folder::Data, &name, range).await })
    }

    /// Opens a frame in `stored`, which is the part of the pack that begins at `start`.
    fn open(&self, pack: &Pack, frame: usize, stored: &[u8], start: u64) -> Result<Bytes> {
        let range = pack.range(frame);
        stored
            .get((range.start - start) as usize..(range.end - start) as usize)
            .ok_or(Malformed::Damaged("it ends too soon"))
            .and_then(|stored| pack.frames[frame].open(stored, self.store.cipher()))
            .map_err(|fault| self.damaged_pack(pack, fault))
    }

    fn damaged_pack(&self, pack: &Pack, fault: Malformed) -> Error {
        self.store.damaged(Folder::Data, &pack.entry.id.object(), fault)
    }
}
