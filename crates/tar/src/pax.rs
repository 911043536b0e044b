//! Encodes the headers of a pax archive, with GNU tar's records for holes and extended attributes.

use std::ops::Range;

/// Headers and contents are padded to a multiple of this size. Two blocks of zeros end an archive.
pub const BLOCK_BYTES: u64 = 512;
/// The size of the name and link fields of a ustar header.
const NAME_FIELD_BYTES: usize = 100;
/// The largest value that the size and time fields of a ustar header can hold.
const MAX_NUMBER: u64 = 0o77_777_777_777;
const SET_ID_BITS: u32 = 0o6000;
const NOBODY: u64 = 65534;

/// The description of one member of the archive.
pub struct PaxHeader<'a> {
    /// The member's path, which is empty for the root directory.
    pub path: &'a [u8],
    /// The member's type.
    pub kind: PaxKind<'a>,
    /// The permission, set-id and sticky bits.
    pub mode: u32,
    /// The modification time.
    pub modified: ModifiedTime,
    /// The name and value of each extended attribute.
    pub xattrs: Vec<(&'a [u8], &'a [u8])>,
}

/// The type of a member.
pub enum PaxKind<'a> {
    /// A regular file. The caller writes its regions after the header.
    File(FileLayout),
    /// A hard link to the earlier member with this path.
    HardLink(&'a [u8]),
    /// A symbolic link to this target.
    Symlink(&'a [u8]),
    /// A directory.
    Directory,
    /// A named pipe.
    Fifo,
}

/// A modification time, which may be before 1970.
#[derive(Clone, Copy)]
pub struct ModifiedTime {
    /// Whole seconds since 1970.
    pub seconds: i64,
    /// Nanoseconds to add to `seconds`.
    pub nanoseconds: u32,
}

/// The regions of a file that the archive stores. The rest of the file is holes.
pub struct FileLayout {
    size: u64,
    regions: Vec<Range<u64>>,
}

impl FileLayout {
    /// Takes the file's size and the ranges that contain data, in ascending order.
    pub fn new(size: u64, data: impl IntoIterator<Item = Range<u64>>) -> Self {
        let mut regions: Vec<Range<u64>> = Vec::new();
        for range in data {
            let start = range.start - range.start % BLOCK_BYTES;
            let end = range.end.next_multiple_of(BLOCK_BYTES).min(size);
            match regions.last_mut() {
                Some(last) if last.end >= start => last.end = end,
                _ => regions.push(start..end),
            }
        }
        Self { size, regions }
    }

    /// The regions to write. Each covers whole blocks, as GNU tar requires, except where the file
    /// ends.
    pub fn regions(&self) -> &[Range<u64>] {
        &self.regions
    }

    fn stored_size(&self) -> u64 {
        self.regions.iter().map(|region| region.end - region.start).sum()
    }

    /// Encodes the map that precedes the regions of a sparse file. A last, empty region gives the
    /// file its full size.
    fn sparse_map(&self) -> Vec<u8> {
        let mut map = format!("{}\n", self.regions.len() + 1);
        for region in self.regions.iter().chain([&(self.size..self.size)]) {
            map += &format!("{}\n{}\n", region.start, region.end - region.start);
        }
        pad_to_block(map.into_bytes())
    }
}

impl PaxHeader<'_> {
    /// Encodes everything that precedes the member's contents.
    pub fn encode(&self) -> Vec<u8> {
        let Self { mode, modified, xattrs, .. } = self;
        let mut name = if self.path.is_empty() { b"." } else { self.path }.to_vec();
        let (type_flag, link, mut size): (_, &[u8], _) = match &self.kind {
            PaxKind::File(layout) => (b'0', b"", layout.stored_size()),
            PaxKind::HardLink(original) => (b'1', original, 0),
            PaxKind::Symlink(target) => (b'2', target, 0),
            PaxKind::Directory => (b'5', b"", 0),
            PaxKind::Fifo => (b'6', b"", 0),
        };
        if matches!(self.kind, PaxKind::Directory) {
            name.push(b'/');
        }

        let mut records = PaxRecords::default();
        let mut map = Vec::new();
        if let PaxKind::File(layout) = &self.kind
            && size < layout.size
        {
            records.add(b"GNU.sparse.major", b"1");
            records.add(b"GNU.sparse.minor", b"0");
            records.add(b"GNU.sparse.name", &name);
            records.add(b"GNU.sparse.realsize", layout.size.to_string().as_bytes());
            // A tar program without sparse support extracts the map and the regions under this
            // other name, so they cannot be mistaken for the file.
            name.splice(..0, *b"GNUSparseFile.0/");
            map = layout.sparse_map();
            size += map.len() as u64;
        } else if name.len() > NAME_FIELD_BYTES {
            records.add(b"path", &name);
        }
        if link.len() > NAME_FIELD_BYTES {
            records.add(b"linkpath", link);
        }
        if size > MAX_NUMBER {
            records.add(b"size", size.to_string().as_bytes());
        }
        records.add(b"mtime", decimal(*modified).as_bytes());
        for (key, value) in xattrs {
            records.add(&xattr_key(key), value);
        }

        let seconds = modified.seconds.try_into().unwrap_or(0);
        let extended = ustar_block(b"PaxHeader", b'x', b"", 0o644, records.encoded.len() as u64, 0);
        [
            extended,
            pad_to_block(records.encoded),
            ustar_block(&name, type_flag, link, *mode, size, seconds),
            map,
        ]
        .concat()
    }
}

/// The `KEY=VALUE` records of an extended header.
#[derive(Default)]
struct PaxRecords {
    encoded: Vec<u8>,
}

impl PaxRecords {
    /// Appends a record. It starts with its length, which includes the digits of that length.
    fn add(&mut self, key: &[u8], value: &[u8]) {
        let digits = |number: usize| number.ilog10() as usize + 1;
        let rest = key.len() + value.len() + " =\n".len();
        let length = rest + digits(rest + digits(rest));
        self.encoded.extend([format!("{length} ").as_bytes(), key, b"=", value, b"\n"].concat());
    }
}

/// Makes the record key for an extended attribute, escaped as GNU tar does.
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

/// Formats a time as seconds with nine decimal places.
fn decimal(time: ModifiedTime) -> String {
    const SECOND: i128 = 1_000_000_000;
    let total = i128::from(time.seconds) * SECOND + i128::from(time.nanoseconds);
    let sign = if total < 0 { "-" } else { "" };
    format!("{sign}{}.{:09}", total.abs() / SECOND, total.abs() % SECOND)
}

/// Encodes a ustar header. A value that does not fit is truncated, and a pax record holds it in
/// full.
fn ustar_block(
    name: &[u8],
    type_flag: u8,
    link: &[u8],
    mode: u32,
    size: u64,
    seconds: u64,
) -> Vec<u8> {
    let text = |bytes: &[u8]| {
        bytes.iter().copied().chain(std::iter::repeat(0)).take(NAME_FIELD_BYTES).collect::<Vec<_>>()
    };
    // A checkpoint stores no owners. A set-id file is given to `nobody`, because root would
    // otherwise unpack an agent's file as a set-id program owned by root.
    let owner = if mode & SET_ID_BITS != 0 && type_flag != b'5' { NOBODY } else { 0 };
    let size = size.min(MAX_NUMBER);
    let seconds = seconds.min(MAX_NUMBER);
    let numbers = format!("{mode:07o}\0{owner:07o}\0{owner:07o}\0{size:011o}\0{seconds:011o}\0");
    let before_checksum = [&text(name), numbers.as_bytes()].concat();
    let after_checksum = [&[type_flag][..], &text(link), b"ustar\0", b"00"].concat();
    let sum: u32 = before_checksum
        .iter()
        .chain(&[b' '; 8])
        .chain(&after_checksum)
        .copied()
        .map(u32::from)
        .sum();
    pad_to_block([before_checksum, format!("{sum:06o}\0 ").into_bytes(), after_checksum].concat())
}

fn pad_to_block(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(BLOCK_BYTES as usize), 0);
    bytes
}
