//! The headers of a pax archive, with GNU tar's records for holes and extended attributes.

use std::ops::Range;

use crate::format::directory::{Attributes, Extent, Time};

pub const BLOCK: u64 = 512;
const NAME_FIELD: usize = 100;
/// The most that the size and time fields hold.
const MAX_NUMBER: u64 = 0o77_777_777_777;
const SET_ID_BITS: u32 = 0o6000;
const NOBODY: u64 = 65534;

pub struct Header<'a> {
    /// Empty for the top.
    pub path: &'a [u8],
    pub kind: Kind<'a>,
    pub attributes: &'a Attributes,
}

pub enum Kind<'a> {
    File(Layout),
    HardLink(&'a [u8]),
    Symlink(&'a [u8]),
    Directory,
    Fifo,
}

/// The parts of a file that the archive holds.
pub struct Layout {
    size: u64,
    /// Whole blocks, as GNU tar needs them, but for the end of the file.
    pub regions: Vec<Range<u64>>,
}

impl Layout {
    pub fn new(size: u64, extents: &[Extent]) -> Self {
        let mut regions: Vec<Range<u64>> = Vec::new();
        for Extent { offset, chunk } in extents {
            let start = offset - offset % BLOCK;
            let end = (offset + u64::from(chunk.length)).next_multiple_of(BLOCK).min(size);
            match regions.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => regions.push(start..end),
            }
        }
        Self { size, regions }
    }

    fn stored_size(&self) -> u64 {
        self.regions.iter().map(|region| region.end - region.start).sum()
    }

    /// The map that precedes the regions of a sparse file. An empty last region sets its size.
    fn map(&self) -> Vec<u8> {
        let mut map = format!("{}\n", self.regions.len() + 1);
        for region in self.regions.iter().chain([&(self.size..self.size)]) {
            map += &format!("{}\n{}\n", region.start, region.end - region.start);
        }
        padded(map.into_bytes())
    }
}

impl Header<'_> {
    /// All that goes before the member's contents.
    pub fn encode(&self) -> Vec<u8> {
        let Attributes { mode, modified, xattrs } = self.attributes;
        let mut name = if self.path.is_empty() { b"." } else { self.path }.to_vec();
        let (flag, link, mut size): (_, &[u8], _) = match &self.kind {
            Kind::File(layout) => (b'0', b"", layout.stored_size()),
            Kind::HardLink(original) => (b'1', original, 0),
            Kind::Symlink(target) => (b'2', target, 0),
            Kind::Directory => (b'5', b"", 0),
            Kind::Fifo => (b'6', b"", 0),
        };
        name.extend(matches!(self.kind, Kind::Directory).then_some(b'/'));

        let (mut records, mut map) = (Records::default(), Vec::new());
        if let Kind::File(layout) = &self.kind
            && size < layout.size
        {
            records.add(b"GNU.sparse.major", b"1");
            records.add(b"GNU.sparse.minor", b"0");
            records.add(b"GNU.sparse.name", &name);
            records.add(b"GNU.sparse.realsize", layout.size.to_string().as_bytes());
            // A tar that knows no holes then does not pass the map off as the file.
            name.splice(..0, *b"GNUSparseFile.0/");
            map = layout.map();
            size += map.len() as u64;
        } else if name.len() > NAME_FIELD {
            records.add(b"path", &name);
        }
        if link.len() > NAME_FIELD {
            records.add(b"linkpath", link);
        }
        if size > MAX_NUMBER {
            records.add(b"size", size.to_string().as_bytes());
        }
        records.add(b"mtime", decimal(*modified).as_bytes());
        for (key, value) in xattrs {
            records.add(&xattr_key(key.as_bytes()), value);
        }

        let seconds = modified.seconds.try_into().unwrap_or(0);
        let extended = block(b"PaxHeader", b'x', b"", 0o644, records.0.len() as u64, 0);
        [extended, padded(records.0), block(&name, flag, link, *mode, size, seconds), map].concat()
    }
}

#[derive(Default)]
struct Records(Vec<u8>);

impl Records {
    /// A record starts with its length, which counts its own digits.
    fn add(&mut self, key: &[u8], value: &[u8]) {
        let digits = |number: usize| number.ilog10() as usize + 1;
        let rest = key.len() + value.len() + " =\n".len();
        let length = rest + digits(rest + digits(rest));
        self.0.extend([format!("{length} ").as_bytes(), key, b"=", value, b"\n"].concat());
    }
}

fn xattr_key(name: &[u8]) -> Vec<u8> {
    let mut key = b"SCHILY.xattr.".to_vec();
    for byte in name {
        match byte {
            b'%' => key.extend(b"%25"),
            b'=' => key.extend(b"%3D"),
            _ => key.push(*byte),
        }
    }
    key
}

fn decimal(time: Time) -> String {
    const SECOND: i128 = 1_000_000_000;
    let total = i128::from(time.seconds) * SECOND + i128::from(time.nanoseconds);
    let sign = if total < 0 { "-" } else { "" };
    format!("{sign}{}.{:09}", total.abs() / SECOND, total.abs() % SECOND)
}

/// A ustar header. What does not fit is cut short, and is given in full by a record.
fn block(name: &[u8], flag: u8, link: &[u8], mode: u32, size: u64, seconds: u64) -> Vec<u8> {
    let text = |bytes: &[u8]| {
        bytes.iter().copied().chain(std::iter::repeat(0)).take(NAME_FIELD).collect::<Vec<_>>()
    };
    // Owners are not stored, and root must not unpack an agent's file as a set-id one of its own.
    let owner = if mode & SET_ID_BITS != 0 && flag != b'5' { NOBODY } else { 0 };
    let (size, seconds) = (size.min(MAX_NUMBER), seconds.min(MAX_NUMBER));
    let numbers = format!("{mode:07o}\0{owner:07o}\0{owner:07o}\0{size:011o}\0{seconds:011o}\0");
    let before = [&text(name), numbers.as_bytes()].concat();
    let after = [&[flag][..], &text(link), b"ustar\0", b"00"].concat();
    let sum: u32 = before.iter().chain(&[b' '; 8]).chain(&after).copied().map(u32::from).sum();
    padded([before, format!("{sum:06o}\0 ").into_bytes(), after].concat())
}

fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(BLOCK as usize), 0);
    bytes
}
