//! The manifest: the checkpoints, the attachments, and the packs that hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::cipher::Cipher;
use super::codec::{Decoder, Encoder, decode, encode};
use super::envelope::{self, Kind, Version};
use super::id::random;
use super::pack::{Chunk, PackEntry};
use super::{Decoded, Limit, Malformed, ensure, features};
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
    pub metadata: Bytes,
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
        out.bytes(&self.metadata);
        out.number(self.fresh_bytes);
        self.tree.encode(out);
    }

    fn decode(input: &mut Decoder) -> Decoded<Self> {
        let id = CheckpointId(input.fixed()?);
        let created_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(input.number(u64::MAX)?);
        let label = input.list(1, |input| input.text(Limit::NAME.max))?.pop();
        let metadata = Bytes::copy_from_slice(input.bytes(Limit::NOTE.max)?);
        let (fresh_bytes, tree) = (input.number(u64::MAX)?, Tree::decode(input)?);
        let (files, bytes) = (tree.files, tree.bytes);
        Ok(Self { id, created_at, label, metadata, files, bytes, tree, fresh_bytes })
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
    /// What a reader must support. A manifest that requires anything is stored as version 2.
    pub required_features: BTreeSet<String>,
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
        Limit::FEATURES.check(self.required_features.len())?;
        for name in &self.required_features {
            Limit::NAME.check(name.len())?;
        }
        let version = if self.required_features.is_empty() { Version::One } else { Version::Two };
        let body = encode(|out| {
            if version == Version::Two {
                features::encode(&self.required_features, out);
            }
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
        let (object, checksum) = envelope::seal(Kind::Manifest, version, body, cipher, "")?;
        Ok((ManifestId { name: random()?, checksum }, object))
    }

    pub fn decode(id: &ManifestId, object: &[u8], cipher: &Cipher) -> Decoded<Self> {
        let contents = envelope::open(Kind::Manifest, object, Some(&id.checksum), cipher, "")?;
        match contents.version {
            Version::One => Self::decode_version_1(&contents.body),
            Version::Two => Self::decode_version_2(&contents.body),
        }
    }

    fn decode_version_2(body: &[u8]) -> Decoded<Self> {
        decode(body, |input| {
            let required_features = features::decode(input)?;
            // The checksum has matched, so a layout that cannot be read is one that a feature changed.
            let rest = Self::decode_version_1(input.rest()).or(Err(Malformed::Unsupported))?;
            Ok(Self { required_features, ..rest })
        })
    }

    fn decode_version_1(body: &[u8]) -> Decoded<Self> {
        let attachment = |input: &mut Decoder| {
            let (name, size) = (input.text(Limit::NAME.max)?, input.number(Limit::ATTACHMENT.max)?);
            Ok((name, Attachment { size, list: Chunk::decode(input)? }))
        };
        let manifest = decode(body, |input| {
            Ok(Self {
                required_features: BTreeSet::new(),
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

    /// The version 1 body of a manifest that holds nothing.
    const EMPTY: &[u8] = &[0; 6];

    fn requiring(names: &[&str]) -> Manifest {
        let required_features = names.iter().map(ToString::to_string).collect();
        Manifest { required_features, ..Manifest::default() }
    }

    fn decode_as_version_2(parts: &[&[u8]]) -> Decoded<Manifest> {
        let cipher = Cipher::default();
        let (object, checksum) =
            envelope::seal(Kind::Manifest, Version::Two, parts.concat(), &cipher, "").unwrap();
        Manifest::decode(&ManifestId { name: [0; 16], checksum }, &object, &cipher)
    }

    #[test]
    fn the_version_is_1_without_features_and_2_with_them() {
        let bytes_before_checksum = |names: &[&str]| {
            let (_, object) = requiring(names).encode(&Cipher::default()).unwrap();
            object[..object.len() - 32].to_vec()
        };
        assert_eq!(bytes_before_checksum(&[]), [b"AGNTDM\x01\x00", EMPTY].concat());
        assert_eq!(
            bytes_before_checksum(&["hosts", "budget"]),
            [b"AGNTDM\x02\x00\x02\x06budget\x00\x05hosts\x00", EMPTY].concat()
        );
    }

    #[test]
    fn a_feature_with_a_section_or_another_layout_is_unsupported() {
        let known = decode_as_version_2(&[b"\x01\x01a\x00", EMPTY]).unwrap();
        assert_eq!(known.required_features, requiring(&["a"]).required_features);
        for parts in [[b"\x01\x01a\x01!", EMPTY], [b"\x01\x01a\x00", b"another layout"]] {
            assert_eq!(decode_as_version_2(&parts).unwrap_err(), Malformed::Unsupported);
        }
    }

    #[test]
    fn a_list_of_features_that_no_writer_makes_is_damage() {
        for list in [&b"\x00"[..], b"\x02\x01b\x00\x01a\x00", b"\x02\x01a\x00\x01a\x00"] {
            assert!(matches!(decode_as_version_2(&[list, EMPTY]), Err(Malformed::Damaged(_))));
        }
    }

    #[test]
    fn too_many_checkpoints_packs_or_bytes_are_refused() {
        let with_checkpoints = |count: u64, metadata: u64| {
            let checkpoint = Checkpoint {
                id: CheckpointId(Default::default()),
                created_at: SystemTime::UNIX_EPOCH,
                label: None,
                metadata: vec![0; metadata as usize].into(),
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
