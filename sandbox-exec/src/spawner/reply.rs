//! Hands a descriptor that the spawner opened to the daemon.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;

use crate::protocol::{self, DescriptorReply};

/// Sends the descriptor, or the error from opening it, on the socket that came with the request.
pub(super) fn send_descriptor(reply_sockets: Vec<OwnedFd>, opened: Result<&OwnedFd, Errno>) {
    let reply: DescriptorReply = opened.map(drop).map_err(Errno::raw_os_error);
    let descriptor = opened.ok().map(AsFd::as_fd);
    for socket in reply_sockets {
        // The daemon may have stopped waiting, which is not the spawner's problem.
        let _ = protocol::send(&socket.into(), &reply, descriptor.as_slice());
    }
}
