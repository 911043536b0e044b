//! Streams a directory as a tar.

use std::{
    io::{self, BufWriter, Read, Write},
    mem::ManuallyDrop,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use agentd_types::{ApiError, Result};
use bytes::Bytes;
use tar::{Builder, EntryType, Header};

use super::{
    error::{Error, cannot, has_gone},
    folder::{Info, Kind},
    read::PIECE_BYTES,
    source::Outlet,
    tree::{LastLink, Tree},
    walk::{Found, Scope, Walk},
};

impl Tree {
    pub fn pack(&self, path: &Path, skip_ignored: bool, out: &Outlet<Bytes>) -> Result<()> {
        let (place, _) = self.find(path, LastLink::Follow)?;
        let mut walk = Walk::new(self, &place, Scope { depth: None, skip_ignored })?.complete();
        let mut pieces = BufWriter::with_capacity(PIECE_BYTES, Pieces(out));
        // Dropping it would end the archive with zeros, which could pass for the rest of a file.
        let mut tar = ManuallyDrop::new(Builder::new(&mut pieces));
        while let Some(found) = walk.next()? {
            let name = found.entry.path.strip_prefix(&place.path).unwrap_or(&found.entry.path);
            append(&mut tar, name, &found).map_err(cannot("read", &found.entry.path))?;
        }
        tar.finish().and_then(|()| pieces.flush()).map_err(cannot("send", path))
    }
}

fn append(tar: &mut Builder<impl Write>, name: &Path, found: &Found) -> io::Result<()> {
    let info = &found.entry.info;
    match (info.kind, &info.link_target) {
        (_, Some(target)) => {
            let mut header = header(EntryType::Symlink, info);
            // The usual way tidies a short target, and a link should stay as it is.
            match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                Ok(()) => tar.append_data(&mut header, name, io::empty()),
                Err(_) => tar.append_link(&mut header, name, target),
            }
        }
        (Kind::Directory, _) => {
            tar.append_data(&mut header(EntryType::Directory, info), name, io::empty())
        }
        (Kind::File, _) => {
            let (contents, info) = match found.folder.open(&found.name, 0) {
                Err(error) if has_gone(&error) => return Ok(()),
                opened => opened?,
            };
            let contents = Exact(contents.take(info.size), &found.entry.path);
            tar.append_data(&mut header(EntryType::Regular, &info), name, contents)
        }
        _ => Ok(()),
    }
}

fn header(kind: EntryType, info: &Info) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(info.size);
    header.set_mode(info.mode & 0o777);
    header.set_mtime(info.modified.0.try_into().unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Fails if a file has less than the size in its header.
struct Exact<'a, R>(io::Take<R>, &'a Path);

impl<R: Read> Read for Exact<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::Error::other(ApiError::from(Error::Changed(self.1.into()))))
            }
            count => Ok(count),
        }
    }
}

struct Pieces<'a>(&'a Outlet<Bytes>);

impl Write for Pieces<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let piece = &data[..data.len().min(PIECE_BYTES)];
        self.0.send(Bytes::copy_from_slice(piece)).map_err(io::Error::other)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
