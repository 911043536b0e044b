//! The next manifest, from its first capture until it is durable.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, mem};

use bytes::Bytes;
use tokio::runtime::Handle;

use super::compact;
use crate::capture::Allowance;
use crate::chunks::{Index, Packer, Writer};
use crate::format::Limit;
use crate::format::codec::encode;
use crate::format::id::random;
use crate::format::manifest::{Attachment, Manifest};
use crate::format::pack::{Blob, Class, Pack};
use crate::store::Folder;
use crate::threads::blocking;
use crate::{
    CaptureOptions, Checkpoint, CheckpointId, Error, History, Result, Root, StatCache, Store, Tree,
    capture,
};

/// Changes to a history. They count once the draft is sealed and a journal record names it.
///
/// When a capture, an attachment or a flush fails or is cancelled, the draft's later steps fail
/// with [`Error::Aborted`]. Start another from the same history.
pub struct Transaction {
    parent: History,
    manifest: Manifest,
    packer: Option<Arc<Packer>>,
    /// Set while chunks are being written, and for good if that did not end well.
    unfinished: bool,
    /// The listings of the roots that this draft has captured, all of whose chunks it holds.
    captured: HashSet<Blob>,
    /// The uncompressed size of the new chunks captured since the last checkpoint was added.
    fresh_bytes: u64,
    uploaded_bytes: u64,
}

/// A durable manifest that no journal record names yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreparedCommit {
    /// The view of the new manifest.
    pub history: History,
    /// All that the draft wrote to the store, with the manifest and any compaction.
    pub uploaded_bytes: u64,
    /// What to delete once the record is confirmed.
    pub garbage: Garbage,
}

/// The objects that existed when a draft was sealed and that its manifest does not name.
#[derive(Debug)]
pub struct Garbage {
    store: Store,
    names: Vec<String>,
}

impl Garbage {
    /// Deletes them. Call this only after a confirmed record names the sealed manifest; it is
    /// then safe however late it runs. What is not deleted is in the next commit's garbage.
    pub async fn delete(self) -> Result<()> {
        self.store.delete(Folder::Data, &self.names).await
    }
}

impl Transaction {
    /// Starts the next manifest as a copy of that of `parent`. A prefix has one transaction at a
    /// time, begun from its current history, because preparing one counts the packs of any other
    /// as garbage.
    pub fn begin(parent: &History) -> Self {
        let parent = parent.clone();
        Self {
            manifest: parent.0.manifest.clone(),
            parent,
            packer: None,
            unfinished: false,
            captured: HashSet::new(),
            fresh_bytes: 0,
            uploaded_bytes: 0,
        }
    }

    /// Reads what has changed in `roots`. Uploads go on in the background, and are waited for
    /// only when tens of MiB are queued. The tree is consistent if nothing wrote meanwhile.
    pub async fn capture(
        &mut self,
        roots: &[Root],
        cache: &StatCache,
        hint: &CaptureOptions,
    ) -> Result<Tree> {
        let tree = self.capture_within(Allowance::unlimited(), roots, cache, hint).await?;
        tree.ok_or(Error::Aborted)
    }

    /// Like [`Self::capture`], but gives up as soon as it finds more than a few MiB to read. The
    /// draft stays usable.
    pub async fn capture_if_quick(
        &mut self,
        roots: &[Root],
        cache: &StatCache,
        hint: &CaptureOptions,
    ) -> Result<Option<Tree>> {
        self.capture_within(Allowance::little(), roots, cache, hint).await
    }

    async fn capture_within(
        &mut self,
        allowance: Allowance,
        roots: &[Root],
        cache: &StatCache,
        hint: &CaptureOptions,
    ) -> Result<Option<Tree>> {
        Root::check_all(roots)?;
        let (roots, cache, hint) = (roots.to_vec(), cache.clone(), hint.clone());
        let progress = self.parent.progress().clone();
        let last = self.manifest.checkpoints.last().into_iter().flat_map(|last| &last.tree.roots);
        let held = last.map(|root| &root.listing).chain(&self.captured).cloned().collect();
        let (tree, fresh) = self
            .pack(move |packer| {
                capture::capture(packer, &held, &roots, &cache, &hint, &allowance, &progress)
            })
            .await?;
        self.fresh_bytes += fresh;
        self.captured
            .extend(tree.iter().flat_map(|tree| &tree.roots).map(|root| root.listing.clone()));
        Ok(tree)
    }

    /// Adds a checkpoint of a tree that this draft captured or that its history holds. The label
    /// may have 1 KiB and the metadata 64 KiB.
    pub fn add_checkpoint(
        &mut self,
        tree: Tree,
        label: Option<String>,
        metadata: Bytes,
    ) -> Result<CheckpointId> {
        Limit::NAME.check(label.as_ref().map_or(0, String::len))?;
        Limit::NOTE.check(metadata.len())?;
        if !self.holds(&tree) {
            return Err(Error::invalid("the tree belongs to another draft; capture it again"));
        }
        let id = CheckpointId(random()?);
        self.manifest.checkpoints.push(Checkpoint {
            id,
            created_at: SystemTime::now(),
            label,
            metadata,
            files: tree.files,
            bytes: tree.bytes,
            tree,
            fresh_bytes: mem::take(&mut self.fresh_bytes),
        });
        Ok(id)
    }

    /// Chooses the base, which retention always keeps.
    pub fn set_resume_checkpoint(&mut self, id: &CheckpointId) -> Result<()> {
        self.manifest.checkpoint(id).ok_or(Error::NoSuchCheckpoint { id: *id })?;
        self.manifest.base = Some(*id);
        Ok(())
    }

    /// Adds to the features that a program must support to use the history. Later transactions and
    /// forks inherit them. The first release refuses a manifest that requires any as unsupported.
    pub fn require_features(&mut self, names: impl IntoIterator<Item = impl Into<String>>) {
        self.manifest.required_features.extend(names.into_iter().map(Into::into));
    }

    /// Stores up to 64 MiB under `name`, in place of what it held. An attachment belongs to no
    /// checkpoint, and stays until it is detached.
    pub async fn put_attachment(&mut self, name: &str, bytes: Bytes) -> Result<()> {
        Limit::NAME.check(name.len())?;
        Limit::ATTACHMENT.check(bytes.len())?;
        let size = bytes.len() as u64;
        let write = move |packer: &Packer| {
            let mut writer = Writer::new(packer, Class::Content);
            let blob = writer.blob(&bytes)?;
            // Beside its contents, so that a small attachment is one frame and one read.
            let list = writer.chunk(&encode(|out| blob.encode(out)))?;
            writer.finish().map(|()| list)
        };
        let (list, fresh) = self.pack(write).await?;
        if let Some(old) = self.manifest.attachments.insert(name.into(), Attachment { size, list })
        {
            self.manifest.waste.replace(old.size, size, fresh);
        }
        Ok(())
    }

    /// Removes an attachment, if there is one with this name.
    pub fn remove_attachment(&mut self, name: &str) {
        if let Some(old) = self.manifest.attachments.remove(name) {
            self.manifest.waste.replace(old.size, 0, 0);
        }
    }

    /// Makes the packs so far durable. Sealing does so too; a flush ends a pack early.
    pub async fn flush(&mut self) -> Result<()> {
        self.flush_packs().await.map(drop)
    }

    /// The size of the packs that were durable at the last flush.
    pub fn uploaded_bytes(&self) -> u64 {
        self.uploaded_bytes
    }

    /// Keeps the base, the labelled checkpoints and the last `keep_last`, compacts packs if that
    /// is due, and makes everything durable.
    pub async fn prepare(mut self, keep_last: usize) -> Result<PreparedCommit> {
        let packs = self.flush_packs().await?;
        let (parent, mut manifest) = (self.parent.clone(), mem::take(&mut self.manifest));
        let (store, index) = (parent.0.store.clone(), parent.index().await?);
        let (history, object, compacted_bytes) = blocking(move || {
            let (store, index) = (parent.0.store.clone(), index.updated(&[], packs));
            compact::retain(&mut manifest, keep_last);
            let packer = Packer::new(store.clone(), Handle::current(), Index::default());
            let reader = parent.reader_of(index.clone());
            let replaced = compact::compact(&mut manifest, &index, reader, &packer)?;
            let compacted = packer.flush()?;
            let compacted_bytes = total_size(&compacted);
            let index = index.updated(&replaced, compacted);
            manifest.packs = index.packs().map(|pack| pack.entry.clone()).collect();
            let (id, object) = manifest.encode(store.cipher())?;
            let object = (id.object(), object);
            Ok((History::new(store, Some(id), manifest, Some(index)), object, compacted_bytes))
        })
        .await?;

        let (name, bytes) = object;
        let uploaded_bytes = self.uploaded_bytes + compacted_bytes + bytes.len() as u64;
        store.create(Folder::Data, &name, vec![bytes]).await?;
        let named = history.0.manifest.packs.iter().map(|pack| pack.id.object()).chain([name]);
        let garbage = find_garbage(store, named.collect()).await?;
        Ok(PreparedCommit { history, uploaded_bytes, garbage })
    }

    fn holds(&self, tree: &Tree) -> bool {
        tree.roots.iter().all(|root| {
            let kept = |checkpoint: &Checkpoint| checkpoint.tree.roots.contains(root);
            self.captured.contains(&root.listing) || self.manifest.checkpoints.iter().any(kept)
        })
    }

    async fn flush_packs(&mut self) -> Result<Vec<Arc<Pack>>> {
        let (packs, _) = self.pack(Packer::flush).await?;
        self.uploaded_bytes = total_size(&packs);
        Ok(packs)
    }

    /// Runs `work` on a thread. Returns its result and the size of the chunks that it added.
    async fn pack<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Packer) -> Result<T> + Send + 'static,
    ) -> Result<(T, u64)> {
        if self.unfinished {
            return Err(Error::Aborted);
        }
        let (store, index) = (self.parent.0.store.clone(), self.parent.index().await?);
        let start = || Arc::new(Packer::new(store, Handle::current(), index));
        let packer = self.packer.get_or_insert_with(start).clone();
        self.unfinished = true;
        let done = blocking(move || {
            let before = packer.fresh_bytes();
            Ok((work(&packer)?, packer.fresh_bytes() - before))
        })
        .await?;
        self.unfinished = false;
        Ok(done)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let Some(packer) = &self.packer {
            packer.abandon();
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transaction").field("parent", &self.parent).finish_non_exhaustive()
    }
}

fn total_size(packs: &[Arc<Pack>]) -> u64 {
    packs.iter().map(|pack| pack.entry.size).sum()
}

/// The listing also shows that all that is named exists, so no commit leans on a lost pack.
async fn find_garbage(store: Store, named: Vec<String>) -> Result<Garbage> {
    let mut listed: HashSet<_> = store.list(Folder::Data).await?.into_iter().collect();
    match named.iter().find(|name| !listed.remove(*name)) {
        Some(name) => Err(Error::Missing { object: store.key(Folder::Data, name) }),
        None => Ok(Garbage { store, names: listed.into_iter().collect() }),
    }
}
