//! The last step of a transaction or a fork: applies retention, compacts packs, writes the
//! manifest, and lists the objects that it makes garbage.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::compact::{apply_retention, compact};
use super::stored_manifest::StoredManifest;
use crate::chunks::{ChunkIndex, Packer};
use crate::format::manifest::Manifest;
use crate::format::pack::Pack;
use crate::store::Folder;
use crate::threads::run_blocking;
use crate::{Error, Result, Store};

/// The objects that existed when a manifest was written and that it does not use.
#[derive(Debug)]
pub struct Garbage {
    store: Store,
    names: Vec<String>,
}

impl Garbage {
    /// Deletes the objects. Call this only after a journal record that names the new manifest has
    /// been appended. From then on it is safe however late it runs. Objects that are not deleted
    /// are in the next commit's garbage.
    pub async fn delete(self) -> Result<()> {
        self.store.delete(Folder::Data, &self.names).await
    }
}

pub struct WrittenManifest {
    pub stored: StoredManifest,
    /// The size of the manifest and of the packs that compaction wrote.
    pub uploaded_bytes: u64,
    pub garbage: Garbage,
}

/// Writes `manifest` as the successor of `parent`. Its chunks must all be in the parent's packs or
/// in `new_packs`, which must be durable.
pub async fn write_manifest(
    parent: Arc<StoredManifest>,
    mut manifest: Manifest,
    new_packs: Vec<Arc<Pack>>,
    keep_last: usize,
) -> Result<WrittenManifest> {
    let parent_index = parent.index().await?;
    let (stored, name, object, compacted_bytes) = run_blocking(move || {
        let store = parent.store().clone();
        let index = parent_index.updated(&[], new_packs);
        apply_retention(&mut manifest, keep_last);

        let packer = Packer::new(store.clone(), Handle::current(), ChunkIndex::default());
        let reader = parent.reader_with_index(index.clone());
        let replaced = compact(&mut manifest, &index, reader, &packer)?;
        let compacted = packer.flush()?;
        let compacted_bytes = total_stored_size(&compacted);
        let index = index.updated(&replaced, compacted);

        manifest.packs = index.packs().map(|pack| pack.info().clone()).collect();
        let (id, object) = manifest.encode(store.cipher())?;
        let name = id.object_name();
        Ok((StoredManifest::with_index(store, id, manifest, index), name, object, compacted_bytes))
    })
    .await?;

    let uploaded_bytes = compacted_bytes + object.len() as u64;
    stored.store().create(Folder::Data, &name, vec![object]).await?;
    let packs = stored.manifest().packs.iter().map(|pack| pack.id.object_name());
    let garbage = find_garbage(stored.store(), packs.chain([name]).collect()).await?;
    Ok(WrittenManifest { stored, uploaded_bytes, garbage })
}

pub fn total_stored_size(packs: &[Arc<Pack>]) -> u64 {
    packs.iter().map(|pack| pack.stored_size()).sum()
}

/// Lists the objects that are not among the `used` ones. It fails if a used object is missing, so
/// that no commit depends on a pack that has been lost.
async fn find_garbage(store: &Store, used: Vec<String>) -> Result<Garbage> {
    let mut unused: HashSet<_> = store.list(Folder::Data).await?.into_iter().collect();
    for name in &used {
        if !unused.remove(name) {
            return Err(Error::Missing { object: store.object_key(Folder::Data, name) });
        }
    }
    Ok(Garbage { store: store.clone(), names: unused.into_iter().collect() })
}
