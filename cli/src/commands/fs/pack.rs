//! Reads a local directory as a tar.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    mem::ManuallyDrop,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use futures_util::stream;
use tar::{Builder, Header};
use tokio::{io::AsyncRead, sync::mpsc, task::spawn_blocking};
use tokio_util::io::StreamReader;

const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD: usize = 4;

/// Links are kept as links, and FIFOs, sockets and devices are left out.
pub fn pack(top: PathBuf) -> impl AsyncRead + Unpin {
    let (sender, mut pieces) = mpsc::channel(PIECES_AHEAD);
    spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(PIECE_BYTES, Pieces(&sender));
        // Dropping it would end the archive with zeros, which could pass for the rest of a file.
        let mut tar = ManuallyDrop::new(Builder::new(&mut out));
        let packed = append_all(&mut tar, &top).and_then(|()| tar.finish());
        if let Err(error) = packed.and_then(|()| out.flush()) {
            sender.blocking_send(Err(error)).ok();
        }
    });
    StreamReader::new(stream::poll_fn(move |context| pieces.poll_recv(context)))
}

fn append_all(tar: &mut Builder<impl Write>, top: &Path) -> io::Result<()> {
    let mut directories = vec![PathBuf::new()];
    while let Some(directory) = directories.pop() {
        let path = top.join(&directory);
        for entry in fs::read_dir(&path).map_err(about(&path))? {
            let entry = entry.map_err(about(&path))?;
            let (name, path) = (directory.join(entry.file_name()), entry.path());
            if append(tar, &path, &name).map_err(about(&path))? {
                directories.push(name);
            }
        }
    }
    Ok(())
}

/// Says whether it is a directory.
fn append(tar: &mut Builder<impl Write>, path: &Path, name: &Path) -> io::Result<bool> {
    let (found, mut header) = (path.symlink_metadata()?, Header::new_gnu());
    header.set_metadata(&found);
    if found.is_symlink() {
        let target = path.read_link()?;
        // The usual way tidies a short target, and a link should stay as it is.
        match header.set_link_name_literal(target.as_os_str().as_bytes()) {
            Ok(()) => tar.append_data(&mut header, name, io::empty())?,
            Err(_) => tar.append_link(&mut header, name, target)?,
        }
    } else if found.is_dir() {
        tar.append_data(&mut header, name, io::empty())?;
    } else if found.is_file() {
        tar.append_data(&mut header, name, Exact(File::open(path)?.take(found.len())))?;
    }
    Ok(found.is_dir())
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

/// Fails if a file has less than the size in its header.
struct Exact(io::Take<File>);

impl Read for Exact {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::Error::other("it shrank")),
            count => Ok(count),
        }
    }
}

struct Pieces<'a>(&'a mpsc::Sender<io::Result<Bytes>>);

impl Write for Pieces<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(data)));
        sent.map(|()| data.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
