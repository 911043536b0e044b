//! The checkpoints of one scope, as one manifest records them.

mod compact;
mod diff;
mod fork;
mod transaction;
mod verify;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, mpsc};

pub use diff::{Change, ChangeKind};
pub use transaction::{Garbage, PreparedCommit, Transaction};
pub use verify::VerifyReport;

use crate::chunks::{Index, Reader};
use crate::format::manifest::Manifest;
use crate::format::tree::StoredRoot;
use crate::store::Folder;
use crate::threads::blocking;
use crate::{
    Checkpoint, CheckpointId, Error, ManifestId, Progress, Result, Root, StatCache, Store,
    StoredFile,
};

/// An immutable view of one manifest. Clones are cheap.
#[derive(Clone)]
pub struct History(Arc<View>, Progress);

struct View {
    store: Store,
    id: Option<ManifestId>,
    manifest: Manifest,
    index: OnceCell<Index>,
}

impl History {
    /// Reads a manifest and nothing more. `None` gives an empty history.
    pub async fn open(store: Store, manifest: Option<&ManifestId>) -> Result<Self> {
        let Some(id) = manifest.cloned() else {
            return Ok(Self::new(store, None, Manifest::default(), None));
        };
        let object = store.read(Folder::Data, &id.object(), 0..Manifest::MAX_OBJECT).await?;
        blocking(move || match Manifest::decode(&id, &object, store.cipher()) {
            Ok(manifest) => Ok(Self::new(store, Some(id), manifest, None)),
            Err(fault) => Err(store.damaged(Folder::Data, &id.object(), fault)),
        })
        .await
    }

    /// The same history, whose restores, forks, exports, verifications and captures report to
    /// `progress`. A history that is sealed or forked from it does not.
    pub fn with_progress(&self, progress: Progress) -> Self {
        Self(self.0.clone(), progress)
    }

    /// What a journal record names to make this history the current one.
    pub fn manifest_id(&self) -> Option<&ManifestId> {
        self.0.id.as_ref()
    }

    /// The features that a program must support to use this history. This crate does not interpret
    /// the names, so the caller must check them before it uses the history.
    pub fn required_features(&self) -> &BTreeSet<String> {
        &self.0.manifest.required_features
    }

    /// The checkpoints, oldest first.
    pub fn checkpoints(&self) -> &[Checkpoint] {
        &self.0.manifest.checkpoints
    }

    /// The checkpoint that [`Transaction::set_resume_checkpoint`] last chose.
    pub fn resume_checkpoint(&self) -> Option<&Checkpoint> {
        self.0.manifest.checkpoint(self.0.manifest.base.as_ref()?)
    }

    /// The checkpoint with this id.
    pub fn find(&self, id: &CheckpointId) -> Result<&Checkpoint> {
        self.0.manifest.checkpoint(id).ok_or(Error::NoSuchCheckpoint { id: *id })
    }

    /// The name and size of each attachment, sorted by name.
    pub fn attachments(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0
            .manifest
            .attachments
            .iter()
            .map(|(name, attachment)| (name.as_str(), attachment.size))
    }

    /// The bytes of an attachment, if there is one with this name.
    pub async fn attachment(&self, name: &str) -> Result<Option<Bytes>> {
        let Some(&attachment) = self.0.manifest.attachments.get(name) else { return Ok(None) };
        let mut reader = self.reader().await?;
        blocking(move || {
            let blob = reader.attachment(&attachment)?;
            Ok(Some(reader.blob(&blob)?.into()))
        })
        .await
    }

    /// Replaces what is in each of `roots`, other than excluded paths, with the checkpoint's
    /// root of the same name. A missing directory is created.
    ///
    /// Nothing is replaced until all has been read and verified. If the future is dropped, the
    /// restore cleans up in the background, or finishes if it has begun to replace.
    pub async fn restore(
        &self,
        id: &CheckpointId,
        roots: &[Root],
        cache: &StatCache,
    ) -> Result<()> {
        let tree = self.find(id)?.tree.clone();
        Root::check_all(roots)?;
        let reader = self.reader().await?.reporting_to(self.progress());
        let (roots, cache) = (roots.to_vec(), cache.clone());
        let waiting = Arc::new(());
        let caller = Arc::downgrade(&waiting);
        let is_wanted = move || caller.strong_count() > 0;
        blocking(move || crate::restore::restore(reader, &tree, &roots, &cache, &is_wanted)).await
    }

    /// Sends one root of a checkpoint as a pax archive, in pieces of at most 1 MiB. Equal roots
    /// give equal bytes. Ends early and without an error if the receiver is dropped.
    pub async fn export(
        &self,
        id: &CheckpointId,
        root: &str,
        tar: mpsc::Sender<Bytes>,
    ) -> Result<()> {
        let (root, progress) = (self.root(id, root)?.clone(), self.progress().clone());
        let reader = self.reader().await?;
        blocking(move || crate::export::export(reader, &root, &tar, &progress)).await
    }

    /// The top directory of one root of a checkpoint, from which all in it can be read.
    pub async fn browse(&self, id: &CheckpointId, root: &str) -> Result<StoredFile> {
        let (listing, reader) = (self.root(id, root)?.listing.clone(), self.reader().await?);
        blocking(move || StoredFile::top(reader, listing)).await
    }

    /// Tells `cache` which files in `roots` are still as the checkpoint has them, so that the next
    /// capture does not read them. It changes nothing on disk.
    ///
    /// The checkpoint must have been captured from these very directories, starting no earlier
    /// than `unchanged_since`, and no file that was mapped writable then may have been written
    /// since. Whatever may have changed or moved after that moment is left to be read.
    pub async fn warm_cache(
        &self,
        id: &CheckpointId,
        roots: &[Root],
        cache: &StatCache,
        unchanged_since: SystemTime,
    ) -> Result<()> {
        let tree = self.find(id)?.tree.clone();
        Root::check_all(roots)?;
        let (reader, roots, cache) = (self.reader().await?, roots.to_vec(), cache.clone());
        let since = unchanged_since.duration_since(UNIX_EPOCH).unwrap_or_default();
        blocking(move || crate::restore::prime(reader, &tree, &roots, &cache, since)).await
    }

    fn new(store: Store, id: Option<ManifestId>, manifest: Manifest, index: Option<Index>) -> Self {
        Self(
            Arc::new(View { store, id, manifest, index: OnceCell::new_with(index) }),
            Progress::default(),
        )
    }

    fn progress(&self) -> &Progress {
        &self.1
    }

    fn root(&self, id: &CheckpointId, name: &str) -> Result<&StoredRoot> {
        self.find(id)?.tree.required_root(name)
    }

    async fn index(&self) -> Result<Index> {
        let load = || Index::load(&self.0.store, self.0.manifest.packs.clone());
        self.0.index.get_or_try_init(load).await.cloned()
    }

    async fn reader(&self) -> Result<Reader> {
        Ok(self.reader_of(self.index().await?))
    }

    fn reader_of(&self, index: Index) -> Reader {
        let manifest = self.manifest_id().map(ManifestId::object).unwrap_or_default();
        Reader::new(self.0.store.clone(), Handle::current(), index, manifest)
    }
}

impl fmt::Debug for History {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("History").field(&self.0.id).finish()
    }
}
