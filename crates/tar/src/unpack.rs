//! Reads a tar archive from an untrusted source, in bounded memory.

use std::{
    cell::Cell,
    io::{self, Read},
    path::{Component, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use tar::{Archive, Entry, EntryType};

/// The most bytes of headers that one member may have. The parser holds them in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// One entry of an archive.
pub struct Member<'a> {
    /// A relative path without `..`. It may still lead through a symbolic link that an earlier
    /// member created, so the caller must confine it.
    pub name: PathBuf,
    /// What to create.
    pub kind: MemberKind,
    /// The permission bits, without the set-id and sticky bits. A directory always grants its owner
    /// full access, so that its contents can be written.
    pub mode: u32,
    /// The modification time, unless it is out of range.
    pub modified: Option<SystemTime>,
    /// The contents of a file.
    pub contents: &'a mut dyn Read,
}

/// The type of a [`Member`].
#[derive(Debug, PartialEq, Eq)]
pub enum MemberKind {
    /// A directory.
    Directory,
    /// A regular file.
    File {
        /// The length of the contents. Fewer bytes can be read if the archive is truncated.
        size: u64,
        /// Whether it is in GNU's old sparse format, whose holes are read as zeros.
        is_sparse: bool,
    },
    /// A symbolic link to this target, which is not checked.
    Symlink(PathBuf),
    /// A hard link to this path, which is not checked.
    HardLink(PathBuf),
    /// A device, a FIFO, a pax sparse file, or an unknown type.
    Unsupported,
}

/// Why an archive was rejected.
#[derive(Debug)]
pub enum UnpackError {
    /// Reading failed, or the archive is malformed.
    Unreadable(io::Error),
    /// This name of a member is absolute or contains `..`.
    UnsafeName(PathBuf),
}

/// How much was unpacked.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct UnpackTotals {
    /// The number of files and links. Directories are not counted.
    pub files: u64,
    /// The total size of the files.
    pub bytes: u64,
}

/// Calls `extract` for each member, and then reads `archive` to its end.
///
/// `extract` creates the member and returns how many bytes it wrote. `map_error` converts the
/// errors of the archive itself.
pub fn unpack<E>(
    archive: impl Read,
    map_error: impl Fn(UnpackError) -> E,
    mut extract: impl FnMut(Member) -> Result<u64, E>,
) -> Result<UnpackTotals, E> {
    let unreadable = |error| map_error(UnpackError::Unreadable(error));
    let budget = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(BudgetedReader { inner: archive, budget: &budget });
    let mut totals = UnpackTotals::default();
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        if entry.header().entry_type() != EntryType::XGlobalHeader {
            // Contents are streamed, so their size needs no limit.
            budget.set(u64::MAX);
            let member = parse(&mut entry).map_err(unreadable)?;
            let escapes = |part| matches!(part, Component::RootDir | Component::ParentDir);
            if member.name.components().any(escapes) {
                return Err(map_error(UnpackError::UnsafeName(member.name)));
            }
            totals.files += u64::from(member.kind != MemberKind::Directory);
            totals.bytes += extract(member)?;
        }
        budget.set(MAX_HEADER_BYTES);
    }
    io::copy(&mut archive.into_inner().inner, &mut io::sink()).map_err(unreadable)?;
    Ok(totals)
}

fn parse<'a>(entry: &'a mut Entry<impl Read>) -> io::Result<Member<'a>> {
    let name = entry.path()?.into_owned();
    let link_target = entry.link_name()?.unwrap_or_default().into_owned();
    let entry_type = entry.header().entry_type();
    let kind = match entry_type {
        EntryType::Directory => MemberKind::Directory,
        EntryType::Symlink => MemberKind::Symlink(link_target),
        EntryType::Link => MemberKind::HardLink(link_target),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
            if !is_pax_sparse(entry) =>
        {
            MemberKind::File { size: entry.size(), is_sparse: entry_type == EntryType::GNUSparse }
        }
        _ => MemberKind::Unsupported,
    };
    let mut mode = entry.header().mode()? & 0o777;
    if kind == MemberKind::Directory {
        mode |= 0o700;
    }
    let modified = UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime().unwrap_or(0)));
    Ok(Member { name, kind, mode, modified, contents: entry })
}

/// The parser does not know this format, and would return the map of holes as part of the contents.
fn is_pax_sparse(entry: &mut Entry<impl Read>) -> bool {
    let Ok(Some(records)) = entry.pax_extensions() else { return false };
    records.flatten().any(|record| record.key_bytes().starts_with(b"GNU.sparse."))
}

/// Subtracts what it reads from a budget, and fails once that is exceeded.
struct BudgetedReader<'a, R> {
    inner: R,
    budget: &'a Cell<u64>,
}

impl<R: Read> Read for BudgetedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let Some(remaining) = self.budget.get().checked_sub(count as u64) else {
            return Err(io::Error::other(format!("a header has over {MAX_HEADER_BYTES} bytes")));
        };
        self.budget.set(remaining);
        Ok(count)
    }
}
