//! Sends and receives the messages of `agentd_sandbox::protocol` without blocking. Neither is
//! cancel-safe, so each socket belongs to one task.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use agentd_sandbox::protocol;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, Interest};
use tokio::net::UnixStream;

/// The daemon's end of a socket, and the blocking end for another process.
pub(super) fn pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

pub(super) async fn send(
    socket: &UnixStream,
    mut frame: &[u8],
    mut descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    while !frame.is_empty() {
        let write = || protocol::send_start(socket, frame, descriptors);
        let sent = socket.async_io(Interest::WRITABLE, write).await?;
        (frame, descriptors) = (&frame[sent..], &[]);
    }
    Ok(())
}

pub(super) async fn receive<T: DeserializeOwned>(
    socket: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let mut header = [0; protocol::HEADER_BYTES];
    socket.read_exact(&mut header).await?;
    let mut body = vec![0; protocol::body_length(header)?];
    socket.read_exact(&mut body).await?;
    protocol::decode(&body)
}

/// The descriptor that a spawner sends on a socket made for that one reply.
pub(super) async fn receive_descriptor(socket: UnixStream) -> io::Result<OwnedFd> {
    socket.readable().await?;
    match protocol::receive::<protocol::Opened>(&socket.into_std()?)? {
        Some((Err(errno), _)) => Err(io::Error::from_raw_os_error(errno)),
        reply => (reply.and_then(|(_, mut descriptors)| descriptors.pop()))
            .ok_or_else(|| io::Error::other("the sandbox did not answer")),
    }
}
