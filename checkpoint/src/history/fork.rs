//! Copies one checkpoint to another prefix. The copy does not depend on its source.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::runtime::Handle;

use super::compact::{copy_chunks, live_chunks};
use super::prepare::{Maintenance, write_manifest};
use super::stored_manifest::StoredManifest;
use crate::chunks::{ChunkIndex, ChunkReader, Packer};
use crate::format::chunk::ChunkId;
use crate::format::manifest::Manifest;
use crate::format::pack::Pack;
use crate::store::Folder;
use crate::threads::run_blocking;
use crate::{Checkpoint, CheckpointId, Error, Progress, Result, Store};

/// What a fork copies from its source's packs.
struct CopyPlan {
    /// The packs of which at least three quarters are needed. They are copied as they are.
    whole_packs: Vec<Arc<Pack>>,
    /// The other packs that hold needed chunks.
    partial_packs: Vec<Arc<Pack>>,
    /// Every chunk that is needed.
    chunks: HashSet<ChunkId>,
}

/// Stops the thread that writes to a packer when the fork's future is dropped.
struct AbortOnDrop(Arc<Packer>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub async fn fork(
    source: &StoredManifest,
    id: &CheckpointId,
    destination: Store,
    progress: &Progress,
) -> Result<StoredManifest> {
    let manifest = Manifest {
        required_features: source.manifest().required_features.clone(),
        checkpoints: vec![Checkpoint { label: None, ..source.manifest().find(id)?.clone() }],
        resume_checkpoint: Some(*id),
        ..Manifest::default()
    };
    if !destination.list(Folder::Data).await?.is_empty() {
        return Err(Error::invalid("a fork needs an empty prefix; choose another"));
    }
    let mut reader = source.reader().await?;
    let to_copy = manifest.clone();
    let CopyPlan { whole_packs, mut partial_packs, mut chunks } =
        run_blocking(move || plan_copy(&to_copy, &mut reader)).await?;

    progress.add_to_total(whole_packs.iter().map(|pack| pack.uncompressed_size()).sum());
    let mut packs = Vec::new();
    for pack in whole_packs {
        let size = pack.uncompressed_size();
        match source.read_verified_pack(&pack).await {
            Ok(stored) => {
                destination.create(Folder::Data, &pack.id().object_name(), vec![stored]).await?;
                for chunk in pack.chunks() {
                    chunks.remove(chunk);
                }
                packs.push(pack);
            }
            // The damage may be in a frame that the checkpoint does not need.
            Err(error) if error.is_damage() => partial_packs.push(pack),
            Err(error) => return Err(error),
        }
        progress.advance(size);
    }
    let reader = source.reader().await?.with_progress(progress);
    packs.extend(repack(partial_packs, chunks, reader, &destination).await?);

    // Writing the manifest also checks that every pack has arrived.
    let parent = Arc::new(StoredManifest::empty(destination));
    Ok(write_manifest(parent, manifest, packs, Maintenance::Full).await?.stored)
}

fn plan_copy(manifest: &Manifest, reader: &mut ChunkReader) -> Result<CopyPlan> {
    let chunks = live_chunks(manifest, reader)?;
    let mut needed_by_pack = HashMap::new();
    for chunk in &chunks {
        let pack = reader.locate(chunk)?.pack;
        let (_, needed_bytes) =
            needed_by_pack.entry(pack.id()).or_insert_with(|| (pack.clone(), 0));
        *needed_bytes += u64::from(chunk.length);
    }
    let mut whole_packs = Vec::new();
    let mut partial_packs = Vec::new();
    for (pack, needed_bytes) in needed_by_pack.into_values() {
        if needed_bytes * 4 >= pack.uncompressed_size() * 3 {
            whole_packs.push(pack);
        } else {
            partial_packs.push(pack);
        }
    }
    Ok(CopyPlan { whole_packs, partial_packs, chunks })
}

/// Copies `chunks` out of `packs` into new packs under `destination`, and returns those.
async fn repack(
    packs: Vec<Arc<Pack>>,
    chunks: HashSet<ChunkId>,
    reader: ChunkReader,
    destination: &Store,
) -> Result<Vec<Arc<Pack>>> {
    let packer =
        Arc::new(Packer::new(destination.clone(), Handle::current(), ChunkIndex::default()));
    let _abort_on_drop = AbortOnDrop(packer.clone());
    run_blocking(move || {
        copy_chunks(&packs, |chunk| chunks.contains(chunk), &reader, &packer)?;
        packer.flush()
    })
    .await
}
