//! Says which pack holds a chunk.
//!
//! The index is a few immutable layers of falling size. The index of the next manifest shares
//! the large ones, so a small commit does no work in proportion to the history.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::format::pack::{Chunk, Pack, PackEntry};
use crate::store::Folder;
use crate::threads::blocking;
use crate::{Result, Store};

const CONCURRENT_LOADS: usize = 16;

#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub pack: &'a Arc<Pack>,
    pub frame: usize,
    /// Where the chunk starts in the decompressed frame.
    pub offset: usize,
}

struct Layer {
    packs: Vec<Arc<Pack>>,
    /// The pack, frame and offset of each chunk.
    chunks: HashMap<Chunk, [u32; 3]>,
}

impl Layer {
    fn new(packs: Vec<Arc<Pack>>) -> Self {
        let mut chunks = HashMap::with_capacity(count_chunks(&packs));
        for (pack_number, pack) in (0..).zip(&packs) {
            for (frame_number, frame) in (0..).zip(&pack.frames) {
                let mut offset = 0;
                for chunk in &frame.chunks {
                    chunks.insert(*chunk, [pack_number, frame_number, offset]);
                    offset += chunk.length;
                }
            }
        }
        Self { packs, chunks }
    }
}

fn count_chunks(packs: &[Arc<Pack>]) -> usize {
    packs.iter().flat_map(|pack| &pack.frames).map(|frame| frame.chunks.len()).sum()
}

#[derive(Clone, Default)]
pub struct Index {
    layers: Vec<Arc<Layer>>,
}

impl Index {
    pub async fn load(store: &Store, entries: Vec<PackEntry>) -> Result<Self> {
        let loads = stream::iter(entries).map(|entry| load_pack(store.clone(), entry));
        let packs = loads.buffered(CONCURRENT_LOADS).try_collect().await?;
        blocking(|| Ok(Self::default().updated(&[], packs))).await
    }

    pub fn updated(&self, removed: &[Arc<Pack>], mut added: Vec<Arc<Pack>>) -> Self {
        let removed: HashSet<_> = removed.iter().map(|pack| pack.entry.id).collect();
        let stays = |pack: &Arc<Pack>| !removed.contains(&pack.entry.id);
        let mut layers = Vec::new();
        for layer in &self.layers {
            if layer.packs.iter().all(stays) {
                layers.push(layer.clone());
            } else {
                added.extend(layer.packs.iter().filter(|pack| stays(pack)).cloned());
            }
        }
        while let Some(layer) = layers.pop_if(|last| last.chunks.len() <= 2 * count_chunks(&added))
        {
            added.extend(layer.packs.iter().cloned());
        }
        if !added.is_empty() {
            layers.push(Arc::new(Layer::new(added)));
        }
        Self { layers }
    }

    pub fn locate(&self, chunk: &Chunk) -> Option<Location<'_>> {
        self.layers.iter().find_map(|layer| {
            let [pack, frame, offset] = layer.chunks.get(chunk)?.map(|number| number as usize);
            Some(Location { pack: &layer.packs[pack], frame, offset })
        })
    }

    pub fn packs(&self) -> impl Iterator<Item = &Arc<Pack>> {
        self.layers.iter().flat_map(|layer| &layer.packs)
    }
}

async fn load_pack(store: Store, entry: PackEntry) -> Result<Arc<Pack>> {
    let name = entry.id.object();
    let index = store.read(Folder::Data, &name, 0..entry.index_size).await?;
    blocking(move || {
        Pack::decode(entry, &index, store.cipher())
            .map(Arc::new)
            .map_err(|fault| store.damaged(Folder::Data, &name, fault))
    })
    .await
}
