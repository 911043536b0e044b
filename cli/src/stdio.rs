//! Unbuffered stdin, stdout and stderr. They block a thread of their own, never the runtime, so
//! signals and keep-alives go on while a pipe is full.

use std::{
    fmt::Display,
    io,
    os::fd::{AsFd, BorrowedFd},
};

use bytes::Bytes;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd,
};
use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::{CliError, output::text};

const READ_BYTES: usize = 256 << 10;

/// Bytes, and where they go.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Stdout(Bytes),
    Stderr(Bytes),
}

impl Piece {
    /// A line of our own for stderr.
    pub fn notice(text: impl Display) -> Self {
        Self::Stderr(format!("agentd: {text}\n").into())
    }
}

/// Whether anyone still reads stdout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Present,
    Gone,
}

/// Writes the pieces in order. What stderr does not take is dropped.
pub async fn write(pieces: Vec<Piece>) -> Result<Reader, CliError> {
    if pieces.is_empty() {
        return Ok(Reader::Present);
    }
    let written = off_runtime(move || {
        pieces.iter().try_for_each(|piece| match piece {
            Piece::Stdout(data) => write_all(io::stdout().as_fd(), data),
            Piece::Stderr(data) => write_all(io::stderr().as_fd(), data).or(Ok(())),
        })
    });
    match written.await {
        Ok(()) => Ok(Reader::Present),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(cause) => Err(CliError::system("write to stdout", cause)),
    }
}

/// Prints a command's result and a newline. It takes no [`Value`], so none can go unescaped.
pub async fn print(line: impl Into<String>) -> Result<(), CliError> {
    write(vec![Piece::Stdout((line.into() + "\n").into())]).await.map(drop)
}

/// Prints a command's result as one line of JSON, which cannot steer a terminal.
pub async fn print_json(value: Value) -> Result<(), CliError> {
    print(text::json(&value)).await
}

/// Prints a line on stderr as it is.
pub async fn remark(line: impl Display) -> Result<(), CliError> {
    write(vec![Piece::Stderr(format!("{line}\n").into())]).await.map(drop)
}

/// Prints a line on stderr, after the program's name.
pub async fn notice(text: impl Display) -> Result<(), CliError> {
    write(vec![Piece::notice(text)]).await.map(drop)
}

/// Reads what stdin has next, or `None` at its end.
pub async fn read() -> Result<Option<Bytes>, CliError> {
    let data = off_runtime(|| {
        let (stdin, mut buffer) = (io::stdin(), vec![0; READ_BYTES]);
        let fd = stdin.as_fd();
        let length = when_ready(fd, PollFlags::POLLIN, || unistd::read(fd, &mut buffer))?;
        buffer.truncate(length);
        Ok((length > 0).then(|| buffer.into()))
    });
    data.await.map_err(|cause| CliError::system("read stdin", cause))
}

async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(work).await?
}

fn write_all(fd: BorrowedFd, mut data: &[u8]) -> io::Result<()> {
    while !data.is_empty() {
        data = &data[when_ready(fd, PollFlags::POLLOUT, || unistd::write(fd, data))?..];
    }
    Ok(())
}

/// Blocks even on a descriptor that the parent left non-blocking.
fn when_ready(
    fd: BorrowedFd,
    ready: PollFlags,
    mut transfer: impl FnMut() -> nix::Result<usize>,
) -> io::Result<usize> {
    loop {
        match transfer() {
            Err(Errno::EINTR) => {}
            Err(Errno::EAGAIN) => match poll(&mut [PollFd::new(fd, ready)], PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(cause) => return Err(cause.into()),
            },
            outcome => return Ok(outcome?),
        }
    }
}
