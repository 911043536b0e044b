//! Gathers the frames of many writers into packs, and uploads those in the background.

use std::collections::{HashSet, VecDeque};
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::Index;
use crate::format::cipher::Cipher;
use crate::format::id::{PackId, random};
use crate::format::pack::{Chunk, Frame, INDEX_ENTRY, PACK_SIZE, Pack};
use crate::store::Folder;
use crate::threads::{join, lock};
use crate::{Error, Result, Store};

/// Writers wait when this many packs are on their way, which keeps memory flat.
const MAX_UPLOADS: usize = 2;

/// Once any call on a packer or its writers has failed, chunks that it claims to hold may be
/// lost, and it must be thrown away.
pub struct Packer {
    store: Store,
    runtime: Handle,
    /// The chunks that need not be written.
    known: Index,
    claimed: Mutex<HashSet<Chunk>>,
    fresh_bytes: AtomicU64,
    output: Mutex<Output>,
    abandoned: AtomicBool,
}

#[derive(Default)]
struct Output {
    frames: Vec<(Frame, Bytes)>,
    size: u64,
    uploads: VecDeque<JoinHandle<Result<Arc<Pack>>>>,
    durable: Vec<Arc<Pack>>,
}

impl Packer {
    pub fn new(store: Store, runtime: Handle, known: Index) -> Self {
        Self {
            store,
            runtime,
            known,
            claimed: Mutex::default(),
            fresh_bytes: AtomicU64::new(0),
            output: Mutex::default(),
            abandoned: AtomicBool::new(false),
        }
    }

    pub fn cipher(&self) -> &Cipher {
        self.store.cipher()
    }

    /// Whether the chunk is stored, or will be after a flush.
    pub fn holds(&self, chunk: &Chunk) -> bool {
        self.known.locate(chunk).is_some() || lock(&self.claimed).contains(chunk)
    }

    /// The uncompressed size of the new chunks.
    pub fn fresh_bytes(&self) -> u64 {
        self.fresh_bytes.load(Relaxed)
    }

    /// Makes the work that feeds this packer stop soon.
    pub fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }

    pub fn check_wanted(&self) -> Result<()> {
        if self.abandoned.load(Relaxed) { Err(Error::Aborted) } else { Ok(()) }
    }

    /// Makes every frame so far durable, and returns all the packs that this packer has made.
    pub fn flush(&self) -> Result<Vec<Arc<Pack>>> {
        let mut output = lock(&self.output);
        if !output.frames.is_empty() {
            self.upload(&mut output)?;
        }
        self.wait_for_uploads(&mut output, 0)?;
        Ok(output.durable.clone())
    }

    /// Whether the chunk is new, in which case the caller must add a frame that holds it.
    pub(super) fn claim(&self, chunk: Chunk) -> bool {
        let is_new = self.known.locate(&chunk).is_none() && lock(&self.claimed).insert(chunk);
        if is_new {
            self.fresh_bytes.fetch_add(chunk.length.into(), Relaxed);
        }
        is_new
    }

    pub(super) fn add(&self, frame: Frame, stored: Bytes) -> Result<()> {
        let mut output = lock(&self.output);
        output.size += frame.stored_size + (frame.chunks.len() * INDEX_ENTRY) as u64;
        output.frames.push((frame, stored));
        if output.size >= PACK_SIZE { self.upload(&mut output) } else { Ok(()) }
    }

    fn upload(&self, output: &mut Output) -> Result<()> {
        self.wait_for_uploads(output, MAX_UPLOADS - 1)?;
        self.check_wanted()?;
        let (frames, mut parts): (_, Vec<_>) = mem::take(&mut output.frames).into_iter().unzip();
        output.size = 0;
        let (pack, index) = Pack::encode(PackId(random()?), frames, self.cipher())?;
        parts.insert(0, index);
        let store = self.store.clone();
        output.uploads.push_back(self.runtime.spawn(async move {
            // The name is random, so only an earlier try of this very write can have taken it.
            store.create(Folder::Data, &pack.entry.id.object(), parts).await?;
            Ok(Arc::new(pack))
        }));
        Ok(())
    }

    fn wait_for_uploads(&self, output: &mut Output, allowed: usize) -> Result<()> {
        while output.uploads.len() > allowed
            && let Some(upload) = output.uploads.pop_front()
        {
            output.durable.push(self.runtime.block_on(join(upload))?);
        }
        Ok(())
    }
}
