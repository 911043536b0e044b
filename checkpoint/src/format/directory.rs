//! The listing of one directory. It names its subdirectories by the hashes of their listings.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::codec::{Decoder, Encoder, decode, encode};
use super::pack::{Blob, Chunk};
use super::{Decoded, Limit, Malformed, ensure};

/// Only attributes in this namespace are stored: the others grant privileges or need them.
pub const XATTR_PREFIX: &[u8] = b"user.";
const MAX_FILE_SIZE: u64 = i64::MAX as u64;
/// The kernel's bounds on a path, and on an attribute's value or all of a file's names for them.
const PATH_MAX: u64 = 4096;
const XATTR_MAX: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub seconds: i64,
    pub nanoseconds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// The permission, set-id and sticky bits.
    pub mode: u32,
    pub modified: Time,
    /// Sorted by name.
    pub xattrs: Vec<(CString, Vec<u8>)>,
}

/// A chunk and its place in a file. What no extent covers is a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub offset: u64,
    pub chunk: Chunk,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Node {
    File { attributes: Attributes, size: u64, extents: Vec<Extent> },
    Directory { listing: Blob },
    Symlink { modified: Time, target: CString },
    Fifo { attributes: Attributes },
}

#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: CString,
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    pub attributes: Attributes,
    /// Sorted by name.
    pub entries: Vec<Arc<Entry>>,
}

/// How much of one tree has been read. A listing may be named many times, so a small store can
/// describe an enormous tree.
#[derive(Default)]
pub struct Spent {
    entries: u64,
    bytes: u64,
}

impl Spent {
    pub fn add(&mut self, directory: &Directory, listing: &Blob) -> Decoded<()> {
        self.entries += directory.entries.len() as u64;
        self.bytes += listing.size();
        let fits = self.entries <= Limit::ENTRIES.max && self.bytes <= Limit::LISTINGS.max;
        ensure(fits, "a tree is larger than any that can be written")
    }
}

impl Directory {
    pub fn position(&self, name: &CStr) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.name.as_c_str().cmp(name)).ok()
    }

    pub fn encode(&self) -> Vec<u8> {
        encode(|out| {
            self.attributes.encode(out);
            out.list(&self.entries, |entry, out| {
                out.bytes(entry.name.as_bytes());
                entry.node.encode(out);
            });
        })
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        decode(bytes, |input| {
            let attributes = Attributes::decode(input)?;
            let entries = input.list(Limit::ENTRIES.max, |input| {
                Ok(Arc::new(Entry { name: decode_name(input)?, node: Node::decode(input)? }))
            })?;
            ensure(
                entries.is_sorted_by(|a, b| a.name < b.name),
                "names repeat or are out of order",
            )?;
            Ok(Self { attributes, entries })
        })
    }
}

impl Node {
    /// The size of a regular file, and otherwise 0.
    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }

    /// The chunks of a file's contents.
    pub fn extents(&self) -> &[Extent] {
        match self {
            Self::File { extents, .. } => extents,
            _ => &[],
        }
    }

    fn encode(&self, out: &mut Encoder) {
        match self {
            Self::File { attributes, size, extents } => {
                out.fixed(b"f");
                attributes.encode(out);
                out.number(*size);
                // Storing the hole before an extent keeps an insertion from changing the rest.
                let mut end = 0;
                out.list(extents, |extent, out| {
                    out.number(extent.offset - end);
                    extent.chunk.encode(out);
                    end = extent.offset + u64::from(extent.chunk.length);
                });
            }
            Self::Directory { listing } => {
                out.fixed(b"d");
                listing.encode(out);
            }
            Self::Symlink { modified, target } => {
                out.fixed(b"l");
                modified.encode(out);
                out.bytes(target.as_bytes());
            }
            Self::Fifo { attributes } => {
                out.fixed(b"p");
                attributes.encode(out);
            }
        }
    }

    fn decode(input: &mut Decoder) -> Decoded<Self> {
        Ok(match &input.fixed()? {
            b"f" => {
                let (attributes, size) = (Attributes::decode(input)?, input.number(MAX_FILE_SIZE)?);
                let mut end = 0;
                let extents = input.list(size, |input| {
                    let offset = end + input.number(size - end)?;
                    let chunk = Chunk::decode(input)?;
                    end = offset + u64::from(chunk.length);
                    ensure(end <= size, "a chunk lies beyond the end of its file")?;
                    Ok(Extent { offset, chunk })
                })?;
                Self::File { attributes, size, extents }
            }
            b"d" => Self::Directory { listing: Blob::decode(input)? },
            b"l" => Self::Symlink { modified: Time::decode(input)?, target: decode_string(input)? },
            b"p" => Self::Fifo { attributes: Attributes::decode(input)? },
            _ => return Err(Malformed::Damaged("an entry is of no known kind")),
        })
    }
}

impl Attributes {
    fn encode(&self, out: &mut Encoder) {
        out.number(self.mode.into());
        self.modified.encode(out);
        out.list(&self.xattrs, |(name, value), out| {
            out.bytes(name.as_bytes());
            out.bytes(value);
        });
    }

    fn decode(input: &mut Decoder) -> Decoded<Self> {
        let (mode, modified) = (input.number(0o7777)? as u32, Time::decode(input)?);
        let xattrs = input.list(XATTR_MAX, |input| {
            let name = decode_string(input)?;
            ensure(name.as_bytes().starts_with(XATTR_PREFIX), "an attribute is not a user's")?;
            Ok((name, input.bytes(XATTR_MAX)?.to_vec()))
        })?;
        Ok(Self { mode, modified, xattrs })
    }
}

impl Time {
    fn encode(&self, out: &mut Encoder) {
        out.number(self.seconds.cast_unsigned());
        out.number(self.nanoseconds.into());
    }

    fn decode(input: &mut Decoder) -> Decoded<Self> {
        let seconds = input.number(u64::MAX)?.cast_signed();
        Ok(Self { seconds, nanoseconds: input.number(999_999_999)? as u32 })
    }
}

fn decode_string(input: &mut Decoder) -> Decoded<CString> {
    let string = CString::new(input.bytes(PATH_MAX)?).ok().filter(|string| !string.is_empty());
    string.ok_or(Malformed::Damaged("a name is empty or holds a zero byte"))
}

fn decode_name(input: &mut Decoder) -> Decoded<CString> {
    let name = decode_string(input)?;
    let escapes = matches!(name.as_bytes(), b"." | b"..") || name.as_bytes().contains(&b'/');
    ensure(!escapes, "a name leads out of its directory").map(|()| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(names: &[&CStr]) -> Directory {
        let modified = Time { seconds: -1, nanoseconds: 7 };
        let attributes =
            Attributes { mode: 0o644, modified, xattrs: vec![(c"user.a".into(), vec![1])] };
        let entry = |name: &&CStr| {
            let extents =
                vec![Extent { offset: 5, chunk: Chunk::of(b"bytes", &Default::default()) }];
            let node = Node::File { attributes: attributes.clone(), size: 20, extents };
            Arc::new(Entry { name: (*name).into(), node })
        };
        Directory { entries: names.iter().map(entry).collect(), attributes }
    }

    #[test]
    fn names_that_escape_or_repeat_are_refused() {
        let good = listing(&[c"a", c"b"]);
        assert_eq!(Directory::decode(&good.encode()), Ok(good));
        for names in
            [&[c".."][..], &[c"."], &[c""], &[c"a/b"], &[c"/"], &[c"a", c"a"], &[c"b", c"a"]]
        {
            assert!(Directory::decode(&listing(names).encode()).is_err(), "{names:?}");
        }
    }

    #[test]
    fn every_changed_byte_is_refused_or_decodes_to_a_valid_listing() {
        let bytes = listing(&[c"a", c"b"]).encode();
        for position in 0..bytes.len() {
            assert!(Directory::decode(&bytes[..position]).is_err());
            for byte in 0..=u8::MAX {
                let mut changed = bytes.clone();
                changed[position] = byte;
                if let Ok(decoded) = Directory::decode(&changed) {
                    assert_eq!(Directory::decode(&decoded.encode()), Ok(decoded));
                }
            }
        }
    }
}
