//! Copies one checkpoint into a scope of its own, which then owes nothing to its source.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::runtime::Handle;

use super::compact::{copy, live_chunks};
use crate::chunks::{Index, Packer, Reader};
use crate::format::manifest::Manifest;
use crate::format::pack::{Chunk, Pack};
use crate::store::Folder;
use crate::threads::blocking;
use crate::{Checkpoint, CheckpointId, Error, History, Result, Store, Transaction};

/// What a checkpoint needs of its history's packs.
struct Needs {
    /// The packs that are mostly wanted, which are copied as they are.
    whole: Vec<Arc<Pack>>,
    /// The other packs that are needed, and the chunks to take from them.
    partial: Vec<Arc<Pack>>,
    chunks: HashSet<Chunk>,
}

/// Stops the thread that feeds a packer when the fork is dropped.
struct Feeding(Arc<Packer>);

impl Drop for Feeding {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl History {
    /// Copies a checkpoint to `into`, another scope of the same store that holds no history.
    /// The result is durable, and has that checkpoint alone, unlabelled, as its base.
    ///
    /// After a failure `into` may hold part of the copy, and should be erased.
    pub async fn fork(&self, id: &CheckpointId, into: Store) -> Result<Self> {
        let checkpoints = vec![Checkpoint { label: None, ..self.find(id)?.clone() }];
        let required_features = self.required_features().clone();
        let manifest =
            Manifest { required_features, checkpoints, base: Some(*id), ..Manifest::default() };
        if !into.list(Folder::Data).await?.is_empty() {
            return Err(Error::invalid("a fork needs an empty scope; choose another"));
        }
        let (mut reader, kept) = (self.reader().await?, manifest.clone());
        let Needs { whole, partial, chunks } =
            blocking(move || Needs::of(&kept, &mut reader)).await?;

        self.progress().expect(whole.iter().map(|pack| pack.plain_size).sum());
        let mut packs = self.repack(partial, chunks, &into).await?;
        for pack in whole {
            let stored = self.read_whole(&pack).await?;
            into.create(Folder::Data, &pack.entry.id.object(), vec![stored]).await?;
            self.progress().advance(pack.plain_size);
            packs.push(pack);
        }

        // Sealing a draft writes the manifest and checks that every pack has arrived.
        let index = blocking(|| Ok(Index::default().updated(&[], packs))).await?;
        Ok(Transaction::begin(&Self::new(into, None, manifest, Some(index)))
            .prepare(1)
            .await?
            .history)
    }

    async fn repack(
        &self,
        packs: Vec<Arc<Pack>>,
        chunks: HashSet<Chunk>,
        into: &Store,
    ) -> Result<Vec<Arc<Pack>>> {
        let reader = self.reader().await?.reporting_to(self.progress());
        let packer = Arc::new(Packer::new(into.clone(), Handle::current(), Index::default()));
        let _feeding = Feeding(packer.clone());
        blocking(move || {
            copy(&packs, |chunk| chunks.contains(chunk), &reader, &packer)?;
            packer.flush()
        })
        .await
    }
}

impl Needs {
    fn of(manifest: &Manifest, reader: &mut Reader) -> Result<Self> {
        let mut chunks = live_chunks(manifest, reader)?;
        let mut wanted = HashMap::new();
        for chunk in &chunks {
            let pack = reader.locate(chunk)?.pack;
            wanted.entry(pack.entry.id).or_insert_with(|| (pack.clone(), 0)).1 +=
                u64::from(chunk.length);
        }
        let (mut whole, mut partial) = (Vec::new(), Vec::new());
        for (pack, bytes) in wanted.into_values() {
            if bytes * 4 >= pack.plain_size * 3 { &mut whole } else { &mut partial }.push(pack);
        }
        for chunk in whole.iter().flat_map(|pack| &pack.frames).flat_map(|frame| &frame.chunks) {
            chunks.remove(chunk);
        }
        Ok(Self { whole, partial, chunks })
    }
}
