//! Finds the nested repositories that a repository's index lists. `git status` runs git in each of them,
//! whether or not `.gitmodules` names it. The format is that of gitformat-index(5).

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::config;
use crate::plan::file_prefix::read_prefix;

const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_REPOSITORIES: usize = 1000;
/// The size of the times, ids, mode and length with which an entry starts.
const STAT_BYTES: usize = 40;
const MODE_OFFSET: usize = 24;
const TYPE_MASK: u32 = 0o170000;
const GITLINK_TYPE: u32 = 0o160000;
const SPLIT_INDEX_EXTENSION: &[u8] = b"link";
const EXTENDED_FLAG: u8 = 0x40;

/// The paths of the nested repositories, from the top of the working tree. Returns `None` if the index is
/// damaged, too large, or split in two files, or lists over [`MAX_REPOSITORIES`].
pub(super) fn nested_repositories(git_dir: &Path) -> Option<Vec<PathBuf>> {
    let file = git_dir.join("index");
    if file.symlink_metadata().is_err() {
        return Some(Vec::new());
    }
    let is_sha256 = |directory: &Path| {
        let mut settings = config::read(&directory.join("config")).into_iter();
        settings
            .any(|setting| setting.key == "extensions.objectformat" && setting.value == "sha256")
    };
    // A linked worktree's settings are two directories up.
    let hash_bytes = if is_sha256(git_dir) || is_sha256(&git_dir.join("../..")) { 32 } else { 20 };
    parse(&read_prefix(&file, MAX_INDEX_BYTES)?, hash_bytes)
}

fn parse(index: &[u8], hash_bytes: usize) -> Option<Vec<PathBuf>> {
    let version = number_at(index, 4)?;
    let count = number_at(index, 8)?;
    let mut rest = index.get(12..)?;
    let mut name = Vec::new();
    let mut found = Vec::new();
    for _ in 0..count {
        let mode = number_at(rest, MODE_OFFSET)?;
        let flags_at = STAT_BYTES + hash_bytes;
        let mut name_at = flags_at + if rest.get(flags_at)? & EXTENDED_FLAG == 0 { 2 } else { 4 };
        // Version 4 gives a name as a change to the one before it, and has no padding.
        let dropped = if version == 4 { read_varint(rest, &mut name_at)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        let end = name_at + rest.get(name_at..)?.iter().position(|&byte| byte == 0)?;
        name.extend(&rest[name_at..end]);
        rest = rest.get(if version == 4 { end + 1 } else { (end + 1).next_multiple_of(8) }..)?;
        if mode & TYPE_MASK == GITLINK_TYPE {
            found.push(OsStr::from_bytes(&name).into());
        }
        if found.len() > MAX_REPOSITORIES {
            return None;
        }
    }
    while rest.len() > hash_bytes {
        if rest.starts_with(SPLIT_INDEX_EXTENSION) {
            return None;
        }
        rest = rest.get(8 + number_at(rest, 4)? as usize..)?;
    }
    Some(found)
}

fn number_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Reads one of git's variable-length offsets, and moves `position` past it.
fn read_varint(bytes: &[u8], position: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*position)?;
        *position += 1;
        value += usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
