//! Checks a history against what the store holds.

use std::sync::Arc;

use bytes::Bytes;

use super::compact::live_chunks;
use crate::format::pack::Pack;
use crate::format::tree::LinkTable;
use crate::store::Folder;
use crate::threads::blocking;
use crate::{History, Result};

/// What [`History::verify`] found intact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyReport {
    /// How many checkpoints are complete.
    pub checkpoints: u64,
    /// How many objects were read: the packs and the manifest.
    pub objects: u64,
    /// The stored size of the packs.
    pub bytes: u64,
}

impl History {
    /// Reads the manifest and every pack whole, and checks that every checkpoint and attachment
    /// is complete. The error names the first object that is damaged or missing.
    pub async fn verify(&self) -> Result<VerifyReport> {
        // What this view has in memory says nothing of the store.
        let stored = Self::open(self.0.store.clone(), self.manifest_id()).await?;
        let manifest = &stored.0.manifest;
        let verified = VerifyReport {
            checkpoints: manifest.checkpoints.len() as u64,
            objects: manifest.packs.len() as u64 + u64::from(self.manifest_id().is_some()),
            bytes: manifest.packs.iter().map(|pack| pack.size).sum(),
        };
        self.progress().expect(verified.bytes);
        for pack in stored.index().await?.packs() {
            stored.read_whole(pack).await?;
            self.progress().advance(pack.entry.size);
        }
        let mut reader = stored.reader().await?;
        blocking(move || {
            let manifest = &stored.0.manifest;
            for chunk in live_chunks(manifest, &mut reader)? {
                reader.locate(&chunk)?;
            }
            for table in manifest.checkpoints.iter().flat_map(|kept| kept.tree.link_tables()) {
                LinkTable::decode(&reader.blob(table)?).map_err(|fault| reader.damaged(fault))?;
            }
            Ok(verified)
        })
        .await
    }

    /// The stored bytes of a pack, every one of them checked.
    pub(super) async fn read_whole(&self, pack: &Arc<Pack>) -> Result<Bytes> {
        let (name, past_the_end) = (pack.entry.id.object(), pack.entry.size + 1);
        let stored = self.0.store.read(Folder::Data, &name, 0..past_the_end).await?;
        let (reader, pack) = (self.reader().await?, pack.clone());
        blocking(move || reader.check_whole(&pack, &stored).map(|()| stored)).await
    }
}
