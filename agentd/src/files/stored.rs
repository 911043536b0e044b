//! A directory of a checkpoint.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Read},
    sync::Arc,
};

use agentd_checkpoint::StoredFile;
use agentd_types::ApiError;
use bytes::{Buf, Bytes};
use rustix::io::Errno;

use super::directory::{CURRENT_DIRECTORY, Directory, DirectoryHandle, FileInfo, FileTime};

impl Directory for StoredFile {
    fn stat(&self, name: &OsStr) -> io::Result<FileInfo> {
        Ok(file_info(&child_of(self, name)?))
    }

    fn enter(&self, name: &OsStr) -> io::Result<DirectoryHandle> {
        let child = child_of(self, name)?;
        if file_info(&child).is_directory() {
            Ok(Arc::new(child))
        } else {
            Err(Errno::NOTDIR.into())
        }
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        Ok(StoredFile::names(self).map(OsStr::to_owned).collect())
    }

    fn open(&self, name: &OsStr, offset: u64) -> io::Result<(Box<dyn Read>, FileInfo)> {
        let file = child_of(self, name)?;
        let info = file_info(&file);
        info.check_regular()?;
        Ok((Box::new(StoredFileReader { file, offset, unread: Bytes::new() }), info))
    }
}

fn child_of(directory: &StoredFile, name: &OsStr) -> io::Result<StoredFile> {
    if name == CURRENT_DIRECTORY {
        return Ok(directory.clone());
    }
    directory.child(name).map_err(to_io_error)?.ok_or_else(|| Errno::NOENT.into())
}

fn file_info(file: &StoredFile) -> FileInfo {
    let link_target = file.link_target().map(Into::into);
    let (seconds, nanoseconds) = file.modified();
    let modified = FileTime { seconds, nanoseconds };
    FileInfo { link_target, ..FileInfo::new(file.mode(), file.size(), modified) }
}

fn to_io_error(error: agentd_checkpoint::Error) -> io::Error {
    io::Error::other(ApiError::from(error))
}

struct StoredFileReader {
    file: StoredFile,
    /// The offset in the file at which `unread` ends.
    offset: u64,
    unread: Bytes,
}

impl Read for StoredFileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = self.file.read_at(self.offset).map_err(to_io_error)?;
            self.offset += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
