//! A folder of a checkpoint.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read},
    sync::Arc,
};

use agentd_checkpoint::StoredFile;
use agentd_types::ApiError;
use bytes::{Buf, Bytes};
use rustix::io::Errno;

use super::folder::{Folder, Handle, ITSELF, Info};

impl Folder for StoredFile {
    fn stat(&self, name: &OsStr) -> io::Result<Info> {
        Ok(describe(&find(self, name)?))
    }

    fn enter(&self, name: &OsStr) -> io::Result<Handle> {
        let child = find(self, name)?;
        if describe(&child).is_directory() {
            Ok(Arc::new(child))
        } else {
            Err(Errno::NOTDIR.into())
        }
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        Ok(StoredFile::names(self).map(OsStr::to_owned).collect())
    }

    fn open(&self, name: &OsStr, offset: u64) -> io::Result<(Box<dyn Read>, Info)> {
        let file = find(self, name)?;
        let info = describe(&file);
        info.check_regular()?;
        Ok((Box::new(Contents { file, offset, unread: Bytes::new() }), info))
    }
}

fn find(folder: &StoredFile, name: &OsStr) -> io::Result<StoredFile> {
    if name == ITSELF {
        return Ok(folder.clone());
    }
    folder.child(name).map_err(carry)?.ok_or_else(|| Errno::NOENT.into())
}

fn describe(file: &StoredFile) -> Info {
    let link_target = file.link_target().map(Into::into);
    Info { link_target, ..Info::new(file.mode(), file.size(), file.modified()) }
}

fn carry(error: agentd_checkpoint::Error) -> io::Error {
    io::Error::other(ApiError::from(error))
}

struct Contents {
    file: StoredFile,
    /// Where `unread` ends.
    offset: u64,
    unread: Bytes,
}

impl Read for Contents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = self.file.read_at(self.offset).map_err(carry)?;
            self.offset += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
