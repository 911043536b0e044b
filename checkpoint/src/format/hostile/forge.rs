//! Writes a store by hand, and lets a test alter each layer before it is hashed.

use std::ffi::CString;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use crate::format::cipher::Cipher;
use crate::format::codec::{decode, encode};
use crate::format::directory::{Attributes, Directory, Entry, Extent, Node, Time};
use crate::format::envelope::{self, Checksum, Kind};
use crate::format::id::PackId;
use crate::format::manifest::{Attachment, Manifest};
use crate::format::pack::{Blob, Chunk, Class, Frame, MAX_CHUNK, Pack, PackEntry};
use crate::format::record::Record;
use crate::format::tree::StoredRoot;
use crate::store::Folder;
use crate::{Checkpoint, CheckpointId, History, Journal, ManifestId, Result, Store, Tree};

pub const CHECKPOINT: CheckpointId = CheckpointId([7; 6]);
pub const ROOT: &str = "work";
const TIME: Time = Time { seconds: 1_700_000_000, nanoseconds: 5 };

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    Listing,
    Links,
    Attachment,
    Frame,
    Index,
    Manifest,
    Record,
}

impl Layer {
    /// Listings count more than once, since they decide what is written.
    pub const ALL: [Self; 9] = [
        Self::Listing,
        Self::Listing,
        Self::Listing,
        Self::Links,
        Self::Attachment,
        Self::Frame,
        Self::Index,
        Self::Manifest,
        Self::Record,
    ];
}

type Alter<'a> = Box<dyn FnMut(Layer, &mut Vec<u8>) + 'a>;

pub struct Forge<'a> {
    alter: Alter<'a>,
    chunks: Vec<Chunk>,
    plain: Vec<u8>,
}

impl<'a> Forge<'a> {
    pub fn new(alter: impl FnMut(Layer, &mut Vec<u8>) + 'a) -> Self {
        Self { alter: Box::new(alter), chunks: Vec::new(), plain: Vec::new() }
    }

    pub fn faithful() -> Self {
        Self::new(|_, _| {})
    }

    pub fn blob(&mut self, layer: Layer, mut bytes: Vec<u8>) -> Blob {
        (self.alter)(layer, &mut bytes);
        Blob(bytes.chunks(MAX_CHUNK).map(|bytes| self.chunk(bytes)).collect())
    }

    pub fn directory(&mut self, entries: Vec<Arc<Entry>>) -> Blob {
        self.blob(Layer::Listing, Directory { attributes: attributes(), entries }.encode())
    }

    /// No hash allows this, so the index lies about which chunk the listing is.
    pub fn directory_in_itself(&mut self) -> Blob {
        let listing = |chunk| {
            let entries = vec![entry("again", Node::Directory { listing: Blob(vec![chunk]) })];
            Directory { attributes: attributes(), entries }.encode()
        };
        let name = |bytes: &[u8]| Chunk::of(bytes, &Cipher::default());
        let lie = name(&listing(name(b"any")));
        self.chunks.push(lie);
        self.plain.extend(listing(lie));
        Blob(vec![lie])
    }

    /// Stores one checkpoint, and opens it the way a wake does.
    pub async fn publish(mut self, store: Store, listing: Blob, links: Blob) -> Result<History> {
        let notes = Blob(vec![self.chunk(b"notes")]);
        let list = self.blob(Layer::Attachment, encode(|out| notes.encode(out)));
        let list = list.0.first().unwrap_or(&notes.0[0]);
        let (pack, parts) = self.pack();
        store.create(Folder::Data, &pack.id.object(), parts).await?;

        let roots = vec![StoredRoot { name: ROOT.into(), listing, links }];
        let checkpoint = Checkpoint {
            id: CHECKPOINT,
            created_at: UNIX_EPOCH,
            label: Some("label".into()),
            metadata: "note".into(),
            files: 0,
            bytes: 0,
            tree: Tree { roots, skipped: vec!["socket".into()], ..Tree::default() },
            fresh_bytes: 0,
        };
        let manifest = Manifest {
            checkpoints: vec![checkpoint],
            base: Some(CHECKPOINT),
            attachments: [("notes".into(), Attachment { size: 5, list: *list })].into(),
            packs: vec![pack],
            ..Manifest::default()
        };
        let (id, object) = manifest.encode(&Cipher::default())?;
        let (object, checksum) = self.reseal(Layer::Manifest, Kind::Manifest, &object);
        let id = ManifestId { checksum, ..id };
        store.create(Folder::Data, &id.object(), vec![object]).await?;

        let payload = id.to_string().into();
        let record = Record { number: 1, writer: [1; 16], nonce: [2; 16], payload };
        let object = record.encode(&Cipher::default(), "")?;
        let (object, _) = self.reseal(Layer::Record, Kind::Record, &object);
        store.create(Folder::Journal, &format!("{:020}", 1), vec![object]).await?;

        let (_, payload) = Journal::new(store.clone()).head().await?.unwrap();
        History::open(store, Some(&String::from_utf8_lossy(&payload).parse()?)).await
    }

    fn chunk(&mut self, bytes: &[u8]) -> Chunk {
        let chunk = Chunk::of(bytes, &Cipher::default());
        self.chunks.push(chunk);
        self.plain.extend_from_slice(bytes);
        chunk
    }

    fn pack(&mut self) -> (PackEntry, Vec<Bytes>) {
        let (id, plain) = (PackId([3; 16]), Cipher::default());
        let mut compressed = zstd::bulk::compress(&self.plain, 1).unwrap();
        (self.alter)(Layer::Frame, &mut compressed);
        let (frame, stored) =
            Frame::seal(Class::Listing, self.chunks.clone(), compressed, &plain).unwrap();
        let (_, index) = Pack::encode(id, vec![frame], &plain).unwrap();
        let (index, checksum) = self.reseal(Layer::Index, Kind::Pack, &index);
        let entry = encode(|out| {
            out.fixed(&id.0);
            out.number((index.len() + stored.len()) as u64);
            out.number(index.len() as u64);
            out.fixed(&checksum);
        });
        (decode(&entry, PackEntry::decode).unwrap(), vec![index, stored])
    }

    fn reseal(&mut self, layer: Layer, kind: Kind, object: &[u8]) -> (Bytes, Checksum) {
        let plain = Cipher::default();
        let mut body = envelope::open(kind, object, None, &plain, "").unwrap().body.into_owned();
        (self.alter)(layer, &mut body);
        envelope::seal(kind, envelope::Version::One, body, &plain, "").unwrap()
    }
}

pub fn attributes() -> Attributes {
    Attributes { mode: 0o750, modified: TIME, xattrs: Vec::new() }
}

pub fn entry(name: &str, node: Node) -> Arc<Entry> {
    Arc::new(Entry { name: CString::new(name).unwrap(), node })
}

pub fn file(forge: &mut Forge) -> Node {
    let extents = vec![Extent { offset: 3, chunk: forge.chunk(b"overwritten") }];
    let attributes = Attributes { xattrs: vec![(c"user.a".into(), vec![1])], ..attributes() };
    Node::File { attributes, size: 20, extents }
}

pub fn symlink(target: &str) -> Node {
    Node::Symlink { modified: TIME, target: CString::new(target).unwrap() }
}
