//! Sends and receives the messages of `agentd_sandbox::protocol` without blocking. Neither operation
//! is cancel-safe, so each socket must belong to one task.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use agentd_sandbox::protocol;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, Interest};
use tokio::net::UnixStream;

/// Makes a socket pair. Returns the daemon's end, and a blocking end to give to another process.
pub(super) fn pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (daemon_end, other_end) = std::os::unix::net::UnixStream::pair()?;
    daemon_end.set_nonblocking(true)?;
    Ok((UnixStream::from_std(daemon_end)?, other_end.into()))
}

/// Writes an encoded message, and attaches `descriptors` to its first byte.
pub(super) async fn send(
    socket: &UnixStream,
    mut frame: &[u8],
    mut descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    while !frame.is_empty() {
        let write = || protocol::send_partial(socket, frame, descriptors);
        let sent = socket.async_io(Interest::WRITABLE, write).await?;
        frame = &frame[sent..];
        descriptors = &[];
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

/// Receives the descriptor that a spawner sends on a socket which was made for that one reply.
pub(super) async fn receive_descriptor(socket: UnixStream) -> io::Result<OwnedFd> {
    socket.readable().await?;
    let descriptor = match protocol::receive::<protocol::DescriptorReply>(&socket.into_std()?)? {
        Some((Err(errno), _)) => return Err(io::Error::from_raw_os_error(errno)),
        Some((Ok(()), mut descriptors)) => descriptors.pop(),
        None => None,
    };
    descriptor.ok_or_else(|| io::Error::other("the sandbox did not answer"))
}
