//! Streams directories, files and symbolic links as a GNU tar archive.

use std::{
    io::{self, BufWriter, Read, Write},
    mem::ManuallyDrop,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use bytes::Bytes;
use tar::{Builder, EntryType, Header};

/// The largest chunk of an archive that is sent at once.
const CHUNK_BYTES: usize = 256 << 10;

/// What the archive records about a member, besides its name and contents. The owner is always
/// root.
#[derive(Clone, Copy)]
pub struct MemberMetadata {
    /// Only the permission bits are kept.
    pub mode: u32,
    /// The modification time, in seconds since 1970.
    pub modified: u64,
}

/// The cause of the error from [`Packer::add_file`] when a file is shorter than its stated size.
#[derive(Debug, thiserror::Error)]
#[error("it shrank")]
pub struct FileShrank;

/// Writes an archive, and passes it to a callback in chunks.
///
/// Only [`Self::finish`] writes the end marker. It consists of zeros, so after a failure a reader
/// could mistake it for the rest of a file.
pub struct Packer<S: FnMut(Bytes) -> io::Result<()>> {
    output: BufWriter<ChunkWriter<S>>,
}

impl<S: FnMut(Bytes) -> io::Result<()>> Packer<S> {
    /// Starts an archive whose chunks go to `send`.
    pub fn new(send: S) -> Self {
        Self { output: BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter { send }) }
    }

    /// Adds a directory, without its contents.
    pub fn add_directory(&mut self, name: &Path, metadata: MemberMetadata) -> io::Result<()> {
        let mut header = header(EntryType::Directory, metadata, 0);
        self.builder().append_data(&mut header, name, io::empty())
    }

    /// Adds a symbolic link.
    pub fn add_symlink(
        &mut self,
        name: &Path,
        metadata: MemberMetadata,
        target: &Path,
    ) -> io::Result<()> {
        let mut header = header(EntryType::Symlink, metadata, 0);
        // `append_link` normalises a short target, so it is used only for one that is too long for
        // the header.
        match header.set_link_name_literal(target.as_os_str().as_bytes()) {
            Ok(()) => self.builder().append_data(&mut header, name, io::empty()),
            Err(_) => self.builder().append_link(&mut header, name, target),
        }
    }

    /// Adds a file with the first `size` bytes of `contents`. Fails with [`FileShrank`] if there
    /// are fewer.
    pub fn add_file(
        &mut self,
        name: &Path,
        metadata: MemberMetadata,
        size: u64,
        contents: impl Read,
    ) -> io::Result<()> {
        let mut header = header(EntryType::Regular, metadata, size);
        self.builder().append_data(&mut header, name, ExactReader { inner: contents.take(size) })
    }

    /// Writes the end marker, and sends the last chunk.
    pub fn finish(&mut self) -> io::Result<()> {
        self.builder().finish()?;
        self.output.flush()
    }

    /// A builder writes the end marker when it is dropped, so this one never is. It owns nothing.
    fn builder(&mut self) -> ManuallyDrop<Builder<impl Write>> {
        ManuallyDrop::new(Builder::new(&mut self.output))
    }
}

fn header(entry_type: EntryType, metadata: MemberMetadata, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(entry_type);
    header.set_size(size);
    header.set_mode(metadata.mode & 0o777);
    header.set_mtime(metadata.modified);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Fails if its source ends before the limit.
struct ExactReader<R> {
    inner: io::Take<R>,
}

impl<R: Read> Read for ExactReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.inner.read(buffer)? {
            0 if self.inner.limit() > 0 && !buffer.is_empty() => Err(io::Error::other(FileShrank)),
            count => Ok(count),
        }
    }
}

/// Passes each write to a callback, as one chunk.
struct ChunkWriter<S> {
    send: S,
}

impl<S: FnMut(Bytes) -> io::Result<()>> Write for ChunkWriter<S> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let chunk = &data[..data.len().min(CHUNK_BYTES)];
        (self.send)(Bytes::copy_from_slice(chunk))?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
