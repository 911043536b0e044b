//! One client's connection: who it is, what it may hold, and its end if it shows no token.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use super::{lobby::Ticket, quota::Quota};

/// How many health calls, which need no token, a connection may have open.
const MAX_HEALTH_CALLS: usize = 16;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// What each call knows of its connection.
pub struct Peer {
    /// Its address, or its user and process.
    pub name: String,
    /// It sent plaintext to a port with TLS, and is served only to be told so.
    pub lacks_tls: bool,
    pub calls: Quota,
    pub health_calls: Quota,
    ticket: Mutex<Option<Ticket>>,
}

impl Peer {
    pub fn new(name: String, ticket: Ticket, max_calls: usize) -> Self {
        let fix = "End some, open another connection, or raise --max-streams-per-connection.";
        Self {
            name,
            lacks_tls: false,
            calls: Quota::new(max_calls, "calls open on this connection", fix),
            health_calls: Quota::new(
                MAX_HEALTH_CALLS,
                "health calls open on this connection",
                "End some.",
            ),
            ticket: Mutex::new(Some(ticket)),
        }
    }

    /// Lets the connection stay, since it has shown a token.
    pub fn admit(&self) {
        *self.ticket() = None;
    }

    fn ticket(&self) -> MutexGuard<'_, Option<Ticket>> {
        self.ticket.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Connection {
    socket: Box<dyn Socket>,
    peer: Arc<Peer>,
    standing: Standing,
}

enum Standing {
    Waiting(BoxFuture<'static, ()>),
    Admitted,
    Expelled,
}

impl Connection {
    pub fn new(socket: impl Socket + 'static, peer: Peer) -> Self {
        let expiry = peer.ticket().as_ref().map(|ticket| ticket.expiry().boxed());
        let standing = expiry.map_or(Standing::Admitted, Standing::Waiting);
        Self { socket: Box::new(socket), peer: Arc::new(peer), standing }
    }

    /// The socket, unless the ticket has run out. Writes ask too, since a peer that never reads
    /// can keep HTTP/2 from reading.
    fn socket(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut Box<dyn Socket>>> {
        if let Standing::Waiting(expiry) = &mut self.standing {
            if self.peer.ticket().is_none() {
                self.standing = Standing::Admitted;
            } else if expiry.poll_unpin(cx).is_ready() {
                tracing::debug!(peer = self.peer.name, "closing a connection that showed no token");
                self.standing = Standing::Expelled;
            }
        }
        match self.standing {
            Standing::Expelled => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(Pin::new(&mut self.socket)),
        }
    }
}

impl Connected for Connection {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        Arc::clone(&self.peer)
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket(cx)?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket(cx)?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket(cx)?.poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket(cx)?.poll_shutdown(cx)
    }
}
