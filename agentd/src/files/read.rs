//! Stat, read, list and glob.

use std::{io::Read, path::Path};

use agentd_types::{ApiError, Result};
use bytes::Bytes;
use globset::GlobBuilder;

use super::{
    error::cannot,
    folder::Entry,
    source::Outlet,
    tree::{LastLink, Tree},
    walk::{Found, Scope, Walk},
};

/// The most bytes in one piece of a file or an archive.
pub const PIECE_BYTES: usize = 256 << 10;

/// An item of a stream that has a limit.
pub enum Limited<T> {
    Item(T),
    /// There is more than the limit, and the stream ends here.
    Truncated,
}

/// Some bytes of a file. The first piece also describes it.
pub struct Piece {
    pub entry: Option<Entry>,
    pub data: Bytes,
}

impl Tree {
    pub fn stat(&self, path: &Path, follow: bool) -> Result<Entry> {
        let (place, info) =
            self.find(path, if follow { LastLink::Follow } else { LastLink::Keep })?;
        Ok(Entry { path: place.path, info })
    }

    /// A file that is open is read to its end, even if the session goes to sleep.
    pub fn read(
        &self,
        path: &Path,
        offset: u64,
        length: Option<u64>,
        out: &Outlet<Piece>,
    ) -> Result<()> {
        let (place, _) = self.find(path, LastLink::Follow)?;
        let (mut contents, info) =
            place.folder.open(&place.name, offset).map_err(cannot("read", path))?;
        let mut left = info.size.saturating_sub(offset).min(length.unwrap_or(u64::MAX));
        let mut entry = Some(Entry { path: place.path, info });
        loop {
            let wanted = left.min(PIECE_BYTES as u64);
            let mut data = Vec::with_capacity(wanted as usize);
            let count = (&mut contents).take(wanted).read_to_end(&mut data);
            let count = count.map_err(cannot("read", path))? as u64;
            left -= count;
            out.send(Piece { entry: entry.take(), data: data.into() })?;
            if left == 0 || count < wanted {
                return Ok(());
            }
        }
    }

    pub fn list(
        &self,
        path: &Path,
        scope: Scope,
        limit: usize,
        out: &Outlet<Limited<Entry>>,
    ) -> Result<()> {
        let (place, info) = self.find(path, LastLink::Follow)?;
        if !info.is_directory() {
            return out.send(Limited::Item(Entry { path: place.path, info }));
        }
        send_matches(Walk::new(self, &place, scope)?, |_| true, limit, out)
    }

    pub fn glob(
        &self,
        path: &Path,
        pattern: &str,
        skip_ignored: bool,
        limit: usize,
        out: &Outlet<Limited<Entry>>,
    ) -> Result<()> {
        let pattern = pattern.trim_start_matches("./");
        if pattern.is_empty() || pattern.starts_with('/') || pattern.split('/').any(|it| it == "..")
        {
            let message = format!("the pattern {pattern:?} names nothing below the directory");
            return Err(ApiError::invalid(message, "Give a relative pattern such as `**/*.rs`."));
        }
        let matcher = GlobBuilder::new(pattern).literal_separator(true).build();
        // Unlike a single glob's matcher, a set reports a pattern that is too complex.
        let matcher = matcher.and_then(|glob| globset::GlobSet::new([glob]));
        let matcher = matcher.map_err(|error| ApiError::invalid(error, "Correct the pattern."))?;
        let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
        let (place, _) = self.find(path, LastLink::Follow)?;
        let walk = Walk::new(self, &place, Scope { depth, skip_ignored })?;
        let matches = |it: &Path| it.strip_prefix(&place.path).is_ok_and(|it| matcher.is_match(it));
        send_matches(walk, matches, limit, out)
    }
}

fn send_matches(
    mut walk: Walk,
    matches: impl Fn(&Path) -> bool,
    mut limit: usize,
    out: &Outlet<Limited<Entry>>,
) -> Result<()> {
    while let Some(Found { entry, .. }) = walk.next()? {
        if matches(&entry.path) {
            let Some(left) = limit.checked_sub(1) else { return out.send(Limited::Truncated) };
            limit = left;
            out.send(Limited::Item(entry))?;
        }
    }
    Ok(())
}
