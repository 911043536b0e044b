//! Sends and receives messages on a Unix stream socket. Each message is a frame: a header that gives
//! the body's length, and then the body. Any descriptors are attached to the frame's first byte.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest body. It is enough for any command, because the kernel accepts at most 6 MiB of
/// arguments and variables.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The size of a frame's header.
pub const HEADER_BYTES: usize = 4;
/// The most that the kernel passes in one message.
const MAX_DESCRIPTORS: usize = 253;

/// Encodes a message as a frame.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame =
        postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(io::Error::other)?;
    let length = frame.len() - HEADER_BYTES;
    if length > MAX_MESSAGE_BYTES {
        return Err(io::Error::from_raw_os_error(libc::E2BIG));
    }
    frame[..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(frame)
}

/// The size of the body that follows `header`.
pub fn body_length(header: [u8; HEADER_BYTES]) -> io::Result<usize> {
    match u32::from_le_bytes(header) as usize {
        length @ ..=MAX_MESSAGE_BYTES => Ok(length),
        length => Err(io::Error::other(format!("a message of {length} bytes is too large"))),
    }
}

/// Decodes the body of a frame.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

/// Writes the descriptors and as much of a frame as the socket takes. Returns the number of bytes
/// that it wrote.
pub fn send_partial(
    socket: impl AsFd,
    frame: &[u8],
    descriptors: &[BorrowedFd],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    Ok(rustix::net::sendmsg(socket, &[IoSlice::new(frame)], &mut control, SendFlags::NOSIGNAL)?)
}

/// Writes a message to a blocking socket.
pub fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let frame = encode(message)?;
    let sent = send_partial(socket, &frame, descriptors)?;
    socket.write_all(&frame[sent..])
}

/// Reads a message and its descriptors from a blocking socket. Returns `None` if the other end has
/// closed the socket.
pub fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut header = [0; HEADER_BYTES];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        let buffers = &mut [IoSliceMut::new(&mut header)];
        rustix::net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Ok(None);
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    socket.read_exact(&mut header[received.bytes..])?;
    let mut body = vec![0; body_length(header)?];
    socket.read_exact(&mut body)?;
    Ok(Some((decode(&body)?, descriptors)))
}
