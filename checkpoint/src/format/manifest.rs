//! The manifest: the checkpoints, the attachments, and the packs that hold them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::cipher::Cipher;
use super::codec::{Decoder, Encoder, decode, encode};
use super::envelope::{self, Kind};
use super::id::random;
use super::pack::{Chunk, PackEntry};
use super::{Decoded, Limit, ensure};
use crate::{CheckpointId, ManifestId, Result, Tree};

/// A tree that a history keeps.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its name.
    pub id: CheckpointId,
    /// When it was added.
    pub created_at: SystemTime,
    /// A checkpoint with a label is kept however old it is.
    pub label: Option<String>,
    /// Whatever its maker stored with it.
    pub note: Bytes,
    /// As [`Tree::files`].
    pub files: u64,
    /// As [`Tree::bytes`].
    pub bytes: u64,
    pub(crate) tree: Tree,
    /// The uncompressed size of the chunks that were new in it.
    pub(crate) fresh_bytes: u64,
}

impl Checkpoint {
    /// What it holds.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    fn encode(&self, out: &mut Encoder) {
        out.fixed(&self.id.0);
        let age = self.created_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        out.number(age.as_nanos().try_into().unwrap_or(u64::MAX));
        out.list(&self.label, |label, out| out.bytes(label.as_bytes()));
        out.bytes(&self.note);
        out.number(self.fresh_bytes);
        self.tree.encode(out);
    }

    fn decode(input: &mut Decoder) -> Decoded<Self> {
        let id = CheckpointId(input.fixed()?);
        let created_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(input.number(u64::MAX)?);
        let label = input.list(1, |input| input.text(Limit::NAME.max))?.pop();
        let note = Bytes::copy_from_slice(input.bytes(Limit::NOTE.max)?);
        let (fresh_bytes, tree) = (input.number(u64::MAX)?, Tree::decode(input)?);
        let (files, bytes) = (tree.files, tree.bytes);
        Ok(Self { id, created_at, label, note, files, bytes, tree, fresh_bytes })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Attachment {
    pub size: u64,
    /// The chunk that lists the attachment's chunks, so that this entry has a fixed size.
    pub list: Chunk,
}

/// An estimate of what has died since live chunks were last told from dead ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waste {
    pub bytes: u64,
    pub commits: u64,
}

impl Waste {
    /// Notes that `old` bytes gave way to `new` bytes, of which `fresh` had to be stored.
    pub fn replace(&mut self, old: u64, new: u64, fresh: u64) {
        self.bytes = self.bytes.saturating_add(old.saturating_add(fresh).saturating_sub(new));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    pub base: Option<CheckpointId>,
    pub attachments: BTreeMap<String, Attachment>,
    pub packs: Vec<PackEntry>,
    pub waste: Waste,
}

impl Manifest {
    pub const MAX_OBJECT: u64 = Limit::MANIFEST.max + envelope::OVERHEAD;

    pub fn checkpoint(&self, id: &CheckpointId) -> Option<&Checkpoint> {
        self.checkpoints.iter().find(|checkpoint| checkpoint.id == *id)
    }

    pub fn encode(&self, cipher: &Cipher) -> Result<(ManifestId, Bytes)> {
        Limit::CHECKPOINTS.check(self.checkpoints.len())?;
        Limit::ATTACHMENTS.check(self.attachments.len())?;
        Limit::PACKS.check(self.packs.len())?;
        let body = encode(|out| {
            out.list(&self.checkpoints, Checkpoint::encode);
            out.list(&self.base, |base, out| out.fixed(&base.0));
            out.list(&self.attachments, |(name, attachment), out| {
                out.bytes(name.as_bytes());
                out.number(attachment.size);
                attachment.list.encode(out);
            });
            out.list(&self.packs, PackEntry::encode);
            out.number(self.waste.bytes);
            out.number(self.waste.commits);
        });
        Limit::MANIFEST.check(body.len())?;
        let (object, checksum) = envelope::seal(Kind::Manifest, body, cipher, "")?;
        Ok((ManifestId { name: random()?, checksum }, object))
    }

    pub fn decode(id: &ManifestId, object: &[u8], cipher: &Cipher) -> Decoded<Self> {
        let attachment = |input: &mut Decoder| {
            let (name, size) = (input.text(Limit::NAME.max)?, input.number(Limit::ATTACHMENT.max)?);
            Ok((name, Attachment { size, list: Chunk::decode(input)? }))
        };
        let body = envelope::open(Kind::Manifest, object, Some(&id.checksum), cipher, "")?;
        let manifest = decode(&body, |input| {
            Ok(Self {
                checkpoints: input.list(Limit::CHECKPOINTS.max, Checkpoint::decode)?,
                base: input.list(1, |input| input.fixed().map(CheckpointId))?.pop(),
                attachments: input.list(Limit::ATTACHMENTS.max, attachment)?.into_iter().collect(),
                packs: input.list(Limit::PACKS.max, PackEntry::decode)?,
                waste: Waste { bytes: input.number(u64::MAX)?, commits: input.number(u64::MAX)? },
            })
        })?;
        let has_base = manifest.base.is_none_or(|base| manifest.checkpoint(&base).is_some());
        ensure(has_base, "its base is not among its checkpoints").map(|()| manifest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_checkpoints_packs_or_bytes_are_refused() {
        let with_checkpoints = |count: u64, note: u64| {
            let checkpoint = Checkpoint {
                id: CheckpointId(Default::default()),
                created_at: SystemTime::UNIX_EPOCH,
                label: None,
                note: vec![0; note as usize].into(),
                files: 0,
                bytes: 0,
                tree: Tree::default(),
                fresh_bytes: 0,
            };
            Manifest { checkpoints: vec![checkpoint; count as usize], ..Manifest::default() }
        };
        let with_packs = |count: u64| {
            let zeros = [0; 16 + 2 + 32];
            let pack = decode(&zeros, PackEntry::decode).unwrap();
            Manifest { packs: vec![pack; count as usize], ..Manifest::default() }
        };
        let cipher = Cipher::default();
        for (manifest, limit) in [
            (with_checkpoints(Limit::CHECKPOINTS.max + 1, 0), Limit::CHECKPOINTS),
            (with_packs(Limit::PACKS.max + 1), Limit::PACKS),
            (
                with_checkpoints(Limit::MANIFEST.max / Limit::NOTE.max, Limit::NOTE.max),
                Limit::MANIFEST,
            ),
        ] {
            let error = manifest.encode(&cipher).unwrap_err();
            assert!(matches!(error, crate::Error::Limit { limit: max, .. } if max == limit.max));
        }
        assert!(with_checkpoints(1, Limit::NOTE.max).encode(&cipher).is_ok());
        assert!(with_packs(1).encode(&cipher).is_ok());
    }
}
