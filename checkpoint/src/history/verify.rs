//! Checks that the store holds everything that a manifest refers to, undamaged.

use super::compact::live_chunks;
use super::stored_manifest::StoredManifest;
use crate::threads::run_blocking;
use crate::{Progress, Result};

/// What [`History::verify`](crate::History::verify) found intact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The number of complete checkpoints.
    pub checkpoints: u64,
    /// The number of objects that were read: the packs and the manifest.
    pub objects: u64,
    /// The stored size of the packs.
    pub bytes: u64,
}

pub async fn verify(stored: StoredManifest, progress: &Progress) -> Result<VerifyReport> {
    let manifest = stored.manifest();
    let report = VerifyReport {
        checkpoints: manifest.checkpoints.len() as u64,
        objects: manifest.packs.len() as u64 + u64::from(stored.id().is_some()),
        bytes: manifest.packs.iter().map(|pack| pack.size).sum(),
    };
    progress.add_to_total(report.bytes);
    for pack in stored.index().await?.packs() {
        stored.read_verified_pack(pack).await?;
        progress.advance(pack.stored_size());
    }
    let mut reader = stored.reader().await?;
    run_blocking(move || {
        let manifest = stored.manifest();
        for chunk in live_chunks(manifest, &mut reader)? {
            reader.locate(&chunk)?;
        }
        for checkpoint in &manifest.checkpoints {
            for table in checkpoint.tree.link_tables() {
                reader.read_link_table(table)?;
            }
        }
        Ok(report)
    })
    .await
}
