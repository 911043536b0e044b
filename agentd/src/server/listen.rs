//! The sockets on which the daemon serves gRPC.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agentd_client::Address;
use agentd_types::{ApiError, Result};
use futures_util::{Stream, StreamExt, stream};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;

use super::{
    connection::{Connection, Peer},
    gate::Gate,
    lobby::Lobby,
    tls::Tls,
};
use crate::{
    config::{Config, Limits},
    disk::unblock,
};

/// The pause after `accept` fails, as it does when descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How many calls past its limit a connection may have under way, each to be refused.
const REFUSABLE_STREAMS: u32 = 128;
/// How much of one call's input may wait unread.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// Far above one stream's window, so that a tunnel that nobody reads cannot hold up other calls.
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
/// How many streams of a connection may break HTTP/2's rules. tonic turns hyper's limit off.
const MAX_BROKEN_STREAMS: usize = 1024;

pub struct Listener {
    address: Address,
    socket: Socket,
}

enum Socket {
    Unix(UnixListener, SocketFile),
    Tcp(TcpListener, Option<Arc<Tls>>),
}

impl Listener {
    /// Binds the socket in the state directory and each `--listen` address, and lists them in that
    /// order. The socket is bound last, since the CLI takes it as the sign that the daemon is up.
    pub async fn bind_all(config: &Config, tls: Option<Arc<Tls>>) -> Result<Vec<Self>> {
        let own = Address::Unix(config.socket.clone());
        let mut listeners = Vec::new();
        for address in config.args.listen.iter().filter(|address| **address != own).chain([&own]) {
            let refuse = |cause: &str, fix| {
                ApiError::invalid(format!("cannot listen on {address}: {cause}"), fix)
            };
            if tls.is_none() && matches!(address, Address::Tls { .. }) {
                return Err(refuse("there is no certificate", "Give --tls-cert and --tls-key."));
            } else if tls.is_none() && !address.is_local() && !config.args.mesh_tls {
                return Err(refuse(
                    "beyond loopback and without TLS the token would travel in the clear",
                    "Give --tls-cert and --tls-key, or --mesh-tls if a mesh encrypts the traffic.",
                ));
            }
            listeners.push(Self::bind(address, tls.clone()).await.map_err(|error| {
                refuse(&error.to_string(), "Give --listen a free unix:PATH or HOST:PORT.")
            })?);
        }
        listeners.rotate_right(1);
        Ok(listeners)
    }

    /// Any interface will do without TLS, since no token is sent to it.
    pub async fn bind_health(address: &Address) -> Result<Self> {
        let bound = match address {
            Address::Tcp { .. } => Self::bind(address, None).await,
            _ => Err(io::Error::other("it is not a plain TCP address")),
        };
        bound.map_err(|error| {
            let message = format!("cannot serve health on {address}: {error}");
            ApiError::invalid(message, "Give --health-listen a free HOST:PORT.")
        })
    }

    async fn bind(address: &Address, tls: Option<Arc<Tls>>) -> io::Result<Self> {
        match address.clone() {
            Address::Unix(path) => {
                let (listener, file) = unblock(move || bind_unix(path)).await?;
                let socket = Socket::Unix(UnixListener::from_std(listener)?, file);
                Ok(Self { address: address.clone(), socket })
            }
            Address::Tcp { host, port } | Address::Tls { host, port } => {
                let listener = TcpListener::bind((host.as_str(), port)).await?;
                let port = listener.local_addr()?.port();
                let address = match tls {
                    Some(_) => Address::Tls { host, port },
                    None => Address::Tcp { host, port },
                };
                Ok(Self { address, socket: Socket::Tcp(listener, tls) })
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The address to tell others. One that stands for every interface gets this machine's name.
    pub fn public_address(&self) -> Address {
        let mut address = self.address.clone();
        if let Address::Tcp { host, .. } | Address::Tls { host, .. } = &mut address
            && host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_unspecified())
            && let Ok(name) = nix::unistd::gethostname()
        {
            *host = name.to_string_lossy().into_owned();
        }
        address
    }

    /// Serves until `stop`, then lets the open calls finish.
    pub async fn serve(self, gate: Gate, limits: Limits, stop: CancellationToken) {
        let lobby = Lobby::new(limits.max_unauthenticated as usize, limits.auth_timeout);
        let max_calls = limits.max_streams_per_connection as usize;
        // Clients wait at HTTP/2's limit, so it is above the one at which the gate refuses.
        let max_streams = limits.max_streams_per_connection + REFUSABLE_STREAMS;
        let server = Server::builder()
            .max_concurrent_streams(max_streams)
            // By default, 21 calls that are cancelled as they arrive end the whole connection.
            .http2_max_pending_accept_reset_streams(Some(max_streams as usize))
            .http2_max_local_error_reset_streams(Some(MAX_BROKEN_STREAMS))
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .http2_keepalive_interval(Some(limits.keep_alive))
            .http2_keepalive_timeout(Some(limits.keep_alive_timeout));
        let served = match self.socket {
            Socket::Unix(listener, file) => {
                let incoming = accept_all(|| async {
                    let (stream, _) = listener.accept().await?;
                    let peer = Peer::new(process_at(&stream), lobby.enter(None), max_calls);
                    Ok(Connection::new(stream, peer))
                });
                let stopped = async {
                    stop.cancelled().await;
                    drop(file);
                };
                server.serve_with_incoming_shutdown(gate, incoming, stopped).await
            }
            Socket::Tcp(listener, tls) => {
                let accepted = accept_all(|| listener.accept());
                let handshakes = accepted.map(|accepted| async {
                    let (stream, from) = accepted?;
                    let ticket = lobby.enter(Some(from.ip()));
                    let expiry = ticket.expiry();
                    let peer = Peer::new(from.to_string(), ticket, max_calls);
                    tokio::select! {
                        connection = greet(stream, peer, tls.as_deref()) => connection,
                        () = expiry => Err(io::ErrorKind::TimedOut.into()),
                    }
                });
                // The lobby bounds them, and the spare place is for the newcomer that displaces one.
                let incoming = handshakes.buffer_unordered(limits.max_unauthenticated as usize + 1);
                server.serve_with_incoming_shutdown(gate, incoming, stop.cancelled()).await
            }
        };
        if let Err(error) = served {
            tracing::error!(address = %self.address, %error, "no longer listening");
        }
    }
}

async fn greet(stream: TcpStream, mut peer: Peer, tls: Option<&Tls>) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Connection::new(stream, peer)) };
    match tls.accept(stream).await {
        Ok(Ok(secured)) => Ok(Connection::new(secured, peer)),
        Ok(Err(plain)) => {
            peer.lacks_tls = true;
            Ok(Connection::new(plain, peer))
        }
        Err(error) => {
            tracing::info!(peer = peer.name, %error, "TLS handshake failed");
            Err(error)
        }
    }
}

fn process_at(stream: &UnixStream) -> String {
    let Ok(process) = stream.peer_cred() else { return "unknown".into() };
    format!("uid:{},pid:{}", process.uid(), process.pid().unwrap_or_default())
}

/// Connections for ever. No error ends the stream.
pub fn accept_all<T, F: Future<Output = io::Result<T>>>(
    accept: impl Fn() -> F,
) -> impl Stream<Item = io::Result<T>> {
    stream::unfold(accept, |accept| async {
        loop {
            match accept().await {
                Ok(connection) => return Some((Ok(connection), accept)),
                Err(error) => tracing::warn!(%error, "cannot accept a connection"),
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    })
}

/// Removes the socket's file when it is dropped.
struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

fn bind_unix(path: PathBuf) -> io::Result<(std::os::unix::net::UnixListener, SocketFile)> {
    // A socket's address holds only 108 bytes, which a path through its directory's descriptor fits.
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let directory = File::open(parent.unwrap_or(Path::new(".")))?;
    let short = Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd()))
        .join(path.file_name().unwrap_or_default());
    let is_stale = fs::symlink_metadata(&path).is_ok_and(|found| found.file_type().is_socket())
        && std::os::unix::net::UnixStream::connect(&short).is_err();
    if is_stale {
        fs::remove_file(&path)?;
    }
    let address = if path.as_os_str().len() < 100 { &path } else { &short };
    let listener = std::os::unix::net::UnixListener::bind(address)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    Ok((listener, SocketFile(path)))
}
