//! Binds a socket, and serves gRPC on the connections that it accepts.

use std::{io, net::IpAddr, time::Duration};

use agentd_client::Address;
use agentd_types::{ApiError, Result};
use futures_util::StreamExt;
use tokio::{
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    task::spawn_blocking,
};
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;

use crate::{
    accept::accept_forever,
    connection::Connection,
    middleware::Middleware,
    peer::Peer,
    preauth::PreauthPool,
    tls::{Handshake, Tls},
    unix_socket::{self, SocketFile},
};

/// How many streams a connection may open beyond its limit on calls. A client waits when it reaches
/// HTTP/2's stream limit, so that limit must be higher for the middleware to refuse a call.
const EXTRA_STREAMS: u32 = 128;
/// How much of one call's input may be buffered unread.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// How much of a connection's input may be buffered unread. This is far above one stream's window,
/// so that a forwarded port that nobody reads cannot block the connection's other calls.
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
/// How many of a connection's streams may be reset for violating HTTP/2. hyper has such a limit by
/// default, but tonic turns it off.
const MAX_PROTOCOL_ERROR_RESETS: usize = 1024;

/// The limits that each listener applies to its connections.
#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    /// How many calls may be open on one connection.
    pub max_calls: u32,
    /// How many connections may be open without having sent a valid token.
    pub max_unauthenticated: usize,
    /// How long a connection has to finish its handshake and send a valid token.
    pub auth_timeout: Duration,
    /// How long a client may be silent before it is pinged.
    pub keep_alive_interval: Duration,
    /// How long a client has to answer a ping before it is disconnected.
    pub keep_alive_timeout: Duration,
}

/// How the traffic on TCP addresses is encrypted.
pub struct TcpSecurity {
    /// If this is set, every TCP address requires TLS.
    pub tls: Option<Tls>,
    /// Whether a service mesh encrypts the traffic, which allows plaintext beyond loopback.
    pub has_mesh_tls: bool,
}

/// A bound socket.
pub struct Listener {
    address: Address,
    socket: ListeningSocket,
}

enum ListeningSocket {
    Unix { listener: UnixListener, file: SocketFile },
    Tcp { listener: TcpListener, tls: Option<Tls> },
}

impl Listener {
    /// Binds an address for the API. Refuses one that would expose the token on the network.
    pub async fn bind(address: &Address, security: &TcpSecurity) -> Result<Self> {
        let cannot_listen = |cause: &str, fix| {
            ApiError::invalid(format!("cannot listen on {address}: {cause}"), fix)
        };
        if security.tls.is_none() {
            if matches!(address, Address::Tls { .. }) {
                return Err(cannot_listen(
                    "there is no certificate",
                    "Give --tls-cert and --tls-key.",
                ));
            }
            if !address.is_local() && !security.has_mesh_tls {
                return Err(cannot_listen(
                    "beyond loopback and without TLS the token would travel in the clear",
                    "Give --tls-cert and --tls-key, or --mesh-tls if a mesh encrypts the traffic.",
                ));
            }
        }
        Self::bind_socket(address, security.tls.clone()).await.map_err(|error| {
            cannot_listen(&error.to_string(), "Give --listen a free unix:PATH or HOST:PORT.")
        })
    }

    /// Binds an address for health checks. It has no TLS, and may still be on any interface, because
    /// a health call carries no token.
    pub async fn bind_health(address: &Address) -> Result<Self> {
        let bound = match address {
            Address::Tcp { .. } => Self::bind_socket(address, None).await,
            _ => Err(io::Error::other("it is not a plain TCP address")),
        };
        bound.map_err(|error| {
            let message = format!("cannot serve health on {address}: {error}");
            ApiError::invalid(message, "Give --health-listen a free HOST:PORT.")
        })
    }

    async fn bind_socket(address: &Address, tls: Option<Tls>) -> io::Result<Self> {
        match address.clone() {
            Address::Unix(path) => {
                let (listener, file) = spawn_blocking(|| unix_socket::bind(path)).await??;
                let listener = UnixListener::from_std(listener)?;
                let socket = ListeningSocket::Unix { listener, file };
                Ok(Self { address: address.clone(), socket })
            }
            Address::Tcp { host, port } | Address::Tls { host, port } => {
                let listener = TcpListener::bind((host.as_str(), port)).await?;
                let port = listener.local_addr()?.port();
                let address = match tls {
                    Some(_) => Address::Tls { host, port },
                    None => Address::Tcp { host, port },
                };
                Ok(Self { address, socket: ListeningSocket::Tcp { listener, tls } })
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Returns the bound address. If port 0 was asked for, it has the port that the kernel chose.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Returns the address at which other machines can reach this listener. A wildcard host such as
    /// `0.0.0.0` is replaced by this machine's host name.
    pub fn public_address(&self) -> Address {
        let mut address = self.address.clone();
        if let Address::Tcp { host, .. } | Address::Tls { host, .. } = &mut address
            && host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
            && let Ok(name) = nix::unistd::gethostname()
        {
            *host = name.to_string_lossy().into_owned();
        }
        address
    }

    /// Serves until `stop` is cancelled, and then waits for the open calls to finish.
    pub async fn serve(
        self,
        service: Middleware,
        limits: ConnectionLimits,
        stop: CancellationToken,
    ) {
        let preauth = PreauthPool::new(limits.max_unauthenticated, limits.auth_timeout);
        let max_calls = limits.max_calls as usize;
        let server = http2_server(limits);
        let served = match self.socket {
            ListeningSocket::Unix { listener, file } => {
                let incoming = accept_forever(|| listener.accept()).map(|(stream, _)| {
                    let peer = Peer::new(unix_peer_name(&stream), preauth.acquire(None), max_calls);
                    io::Result::Ok(Connection::new(stream, peer))
                });
                let stopped = async {
                    stop.cancelled().await;
                    drop(file);
                };
                server.serve_with_incoming_shutdown(service, incoming, stopped).await
            }
            ListeningSocket::Tcp { listener, tls } => {
                let preauth = &preauth;
                let tls = tls.as_ref();
                let accepted = accept_forever(|| listener.accept());
                let handshakes = accepted.map(|(stream, address)| async move {
                    let permit = preauth.acquire(Some(address.ip()));
                    let expired = permit.expired();
                    let peer = Peer::new(address.to_string(), permit, max_calls);
                    tokio::select! {
                        connection = handshake(stream, peer, tls) => connection,
                        () = expired => Err(io::ErrorKind::TimedOut.into()),
                    }
                });
                // The pool already limits the handshakes. The one extra place lets a new connection
                // reach a full pool, and so evict an older one.
                let incoming = handshakes.buffer_unordered(limits.max_unauthenticated + 1);
                server.serve_with_incoming_shutdown(service, incoming, stop.cancelled()).await
            }
        };
        if let Err(error) = served {
            tracing::error!(address = %self.address, %error, "no longer listening");
        }
    }
}

fn http2_server(limits: ConnectionLimits) -> Server {
    let max_streams = limits.max_calls + EXTRA_STREAMS;
    Server::builder()
        .max_concurrent_streams(max_streams)
        // With the default, the whole connection is closed if 21 calls are cancelled as they arrive.
        .http2_max_pending_accept_reset_streams(Some(max_streams as usize))
        .http2_max_local_error_reset_streams(Some(MAX_PROTOCOL_ERROR_RESETS))
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keepalive_interval(Some(limits.keep_alive_interval))
        .http2_keepalive_timeout(Some(limits.keep_alive_timeout))
}

/// Sets up a new TCP connection, with a TLS handshake if the listener has TLS.
async fn handshake(stream: TcpStream, mut peer: Peer, tls: Option<&Tls>) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Connection::new(stream, peer)) };
    match tls.accept(stream).await {
        Ok(Handshake::Encrypted(stream)) => Ok(Connection::new(*stream, peer)),
        Ok(Handshake::Plaintext(stream)) => {
            peer.mark_missing_tls();
            Ok(Connection::new(stream, peer))
        }
        Err(error) => {
            tracing::info!(peer = peer.name(), %error, "TLS handshake failed");
            Err(error)
        }
    }
}

fn unix_peer_name(stream: &UnixStream) -> String {
    let Ok(credentials) = stream.peer_cred() else { return "unknown".into() };
    format!("uid:{},pid:{}", credentials.uid(), credentials.pid().unwrap_or_default())
}
