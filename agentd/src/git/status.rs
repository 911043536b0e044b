//! The state of a repository, from `git status --porcelain=v2`.

use std::ffi::OsString;

use agentd_types::Result;
use tokio::io::AsyncReadExt;

use super::{
    Location,
    run::{Git, patiently, unreadable},
};
use crate::exec::Site;

const MAX_ENTRIES: usize = 10_000;
/// How much of git's output is read. It keeps the reply within one message.
const MAX_OUTPUT_BYTES: usize = 2 << 20;
/// Each option overrides a setting that would change the answer.
const ARGUMENTS: [&str; 7] = [
    "status",
    "--porcelain=v2",
    "-z",
    "--branch",
    "--ahead-behind",
    "--renames",
    "--untracked-files=normal",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub upstream: Option<String>,
    pub ahead: u32,
    pub behind: u32,
    pub entries: Vec<Entry>,
    pub truncated: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub path: Vec<u8>,
    pub original_path: Option<Vec<u8>>,
    /// In a conflict, what our side did.
    pub staged: Option<Change>,
    /// In a conflict, what their side did.
    pub unstaged: Option<Change>,
    pub conflicted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Modified,
    TypeChanged,
    Added,
    Deleted,
    Renamed,
    Copied,
    Untracked,
}

impl Status {
    pub async fn of(site: &Site<'_>, directory: &Location) -> Result<Self> {
        patiently(async {
            let mut git = Git::look(site, directory, ARGUMENTS.map(OsString::from).into()).await?;
            let mut output = Vec::new();
            let mut stdout = (&mut git.stdout).take(MAX_OUTPUT_BYTES as u64 + 1);
            stdout.read_to_end(&mut output).await.map_err(unreadable)?;
            let is_cut = output.len() > MAX_OUTPUT_BYTES;
            if !is_cut {
                git.finish(directory).await?;
            }
            let status = Self::parse(&output);
            Ok(Self { truncated: status.truncated || is_cut, ..status })
        })
        .await
    }

    /// Skips a record that is cut short or of an unknown kind.
    fn parse(output: &[u8]) -> Self {
        let mut status = Self::default();
        let records = output.split_inclusive(|&byte| byte == 0);
        let mut records = records.filter_map(|record| record.strip_suffix(b"\0"));
        while let Some(record) = records.next() {
            if let Some(header) = record.strip_prefix(b"# branch.") {
                status.read_header(&String::from_utf8_lossy(header));
            } else if status.entries.len() < MAX_ENTRIES {
                status.entries.extend(Entry::parse(record, &mut records));
            } else {
                return Self { truncated: true, ..status };
            }
        }
        status
    }

    fn read_header(&mut self, header: &str) {
        match header.split_once(' ') {
            Some(("oid", "(initial)") | ("head", "(detached)")) => {}
            Some(("oid", id)) => self.commit = Some(id.into()),
            Some(("head", name)) => self.branch = Some(name.into()),
            Some(("upstream", name)) => self.upstream = Some(name.into()),
            Some(("ab", counts)) => {
                let (ahead, behind) = counts.split_once(" -").unwrap_or_default();
                [self.ahead, self.behind] = [ahead, behind].map(|count| count.parse().unwrap_or(0));
            }
            _ => {}
        }
    }
}

impl Entry {
    /// A rename's other path is the next of the records.
    fn parse<'a>(record: &[u8], records: &mut impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let (fields_before_path, [staged, unstaged]) = match *record {
            [b'?', ..] => (1, [b'.', b'?']),
            [b'1', _, x, y, ..] => (8, [x, y]),
            [b'2', _, x, y, ..] => (9, [x, y]),
            [b'u', _, x, y, ..] => (10, [x, y]),
            _ => return None,
        };
        let path =
            record.splitn(fields_before_path + 1, |&it| it == b' ').nth(fields_before_path)?;
        Some(Self {
            path: path.into(),
            original_path: if record[0] == b'2' { Some(records.next()?.into()) } else { None },
            staged: Change::parse(staged),
            unstaged: Change::parse(unstaged),
            conflicted: record[0] == b'u',
        })
    }
}

impl Change {
    fn parse(letter: u8) -> Option<Self> {
        Some(match letter {
            b'M' | b'U' => Self::Modified,
            b'T' => Self::TypeChanged,
            b'A' => Self::Added,
            b'D' => Self::Deleted,
            b'R' => Self::Renamed,
            b'C' => Self::Copied,
            b'?' => Self::Untracked,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_is_cut_anywhere_gives_only_whole_entries() {
        let output = b"# branch.oid (initial)\0# branch.head (detached)\0\
            2 R. N... 1 1 1 a a R100 new name\0? old\0? # branch.head x\0";
        let whole = Status::parse(output);
        assert_eq!((&whole.branch, &whole.commit, whole.entries.len()), (&None, &None, 2));
        assert_eq!(whole.entries[0].path, b"new name");
        assert_eq!(whole.entries[0].original_path.as_deref(), Some(&b"? old"[..]));
        for length in 0..output.len() {
            assert!(whole.entries.starts_with(&Status::parse(&output[..length]).entries));
        }
    }

    #[test]
    fn entries_past_the_limit_are_left_out_and_that_is_said() {
        let parse = |count| Status::parse(&b"? a\0".repeat(count));
        assert!(!parse(MAX_ENTRIES).truncated);
        let over = parse(MAX_ENTRIES + 1);
        assert!(over.truncated && over.entries.len() == MAX_ENTRIES);
    }
}
