//! Unpacks a tar into a directory, which no member can leave.

use std::{
    io::{self, Read},
    path::{Component, Path},
    time::{Duration, UNIX_EPOCH},
};

use agentd_checkpoint::for_each_member;
use agentd_types::{ApiError, Result};
use rustix::fs::symlinkat;
use tar::EntryType;

use super::{
    change::DIRECTORY_MODE,
    draft::{Draft, replace},
    error::{Error, cannot},
    folder::Kind,
    tree::{LastLink, Tree},
};

#[derive(Default)]
pub struct Unpacked {
    pub files: u64,
    pub bytes: u64,
}

impl Tree {
    pub fn unpack(&self, path: &Path, tar: impl Read) -> Result<Unpacked> {
        let place = self.ensure_directory(path, DIRECTORY_MODE)?;
        let target = Self {
            top: place.enter()?,
            path: self.path.join(&place.path),
            protected: self.protected.clone(),
            stop: self.stop.clone(),
        };
        let mut unpacked = Unpacked::default();
        for_each_member(tar, malformed, |member| {
            if let Some(bytes) = target.place(member)? {
                unpacked.files += 1;
                unpacked.bytes += bytes;
            }
            Ok(())
        })?;
        Ok(unpacked)
    }

    /// Returns the size of a file or link.
    fn place(&self, member: &mut tar::Entry<impl Read>) -> Result<Option<u64>> {
        self.check_running()?;
        let kind = member.header().entry_type();
        if kind == EntryType::XGlobalHeader {
            return Ok(None);
        }
        let name = member.path().map_err(malformed)?.into_owned();
        if name.components().any(|it| matches!(it, Component::RootDir | Component::ParentDir)) {
            return Err(Error::Outside(name, self.path.clone()).into());
        }
        let mode = member.header().mode().map_err(malformed)? & 0o777;
        if kind == EntryType::Directory {
            // What it holds has yet to be written.
            return self.ensure_directory(&name, mode | 0o700).map(|_| None);
        }
        let mut place = self.locate(&name, LastLink::Keep)?;
        self.check_writable(&place.path)?;
        let failed = cannot::<io::Error>("write", &name);
        let link = member.link_name().map_err(malformed)?.unwrap_or_default().into_owned();
        let modified = Duration::from_secs(member.header().mtime().unwrap_or(0));
        let (size, contents): (_, Box<dyn Read>) = match kind {
            EntryType::Symlink => {
                place.make_parents().map_err(&failed)?;
                let create = |name: &_| Ok(symlinkat(&link, place.folder.fd()?, name)?);
                return replace(&place.folder, &place.name, create)
                    .map(|()| Some(0))
                    .map_err(failed);
            }
            // A copy, since a second name for a protected file would let the agent write to it.
            EntryType::Link => {
                let (original, _) = self.find(&link, LastLink::Keep)?;
                let (contents, info) = original.folder.open(&original.name, 0).map_err(&failed)?;
                (info.size, contents)
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse
                if !is_pax_sparse(member) =>
            {
                (member.size(), Box::new(member))
            }
            _ => {
                let message = format!("{name:?} in the archive is a special or pax sparse file");
                return Err(ApiError::invalid(message, "Pack only directories, files and links."));
            }
        };
        let mut draft = Draft::new(&place.folder).map_err(&failed)?;
        if draft.append(self.stoppable(contents)).map_err(&failed)? != size {
            return Err(malformed(io::Error::other(format!("it ends within {name:?}"))));
        }
        if let Some(modified) = UNIX_EPOCH.checked_add(modified) {
            draft.file.set_modified(modified).map_err(&failed)?;
        }
        place.make_parents().map_err(&failed)?;
        let replaced = place.info.as_ref().filter(|info| info.kind == Kind::File);
        draft.publish(&place.folder, &place.name, mode, replaced).map_err(&failed)?;
        Ok(Some(size))
    }
}

/// The parser would take the map of such a file for part of its contents.
fn is_pax_sparse(member: &mut tar::Entry<impl Read>) -> bool {
    let mut records = member.pax_extensions().ok().flatten().into_iter().flatten().flatten();
    records.any(|record| record.key_bytes().starts_with(b"GNU.sparse."))
}

fn malformed(error: io::Error) -> ApiError {
    error.downcast().unwrap_or_else(|error| {
        ApiError::invalid(format!("cannot read the archive: {error}"), "Send an uncompressed tar.")
    })
}
