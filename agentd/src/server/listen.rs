//! The sockets on which the daemon serves gRPC.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use agentd_cli::Address;
use futures_util::{Stream, stream};
use tokio::net::{TcpListener, UnixListener};
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;

use super::gate::Gate;
use crate::{
    config::Config,
    disk::unblock,
    failure::{Failure, Result},
};

/// A silent peer is pinged after the first of these, and dropped after the second.
const KEEP_ALIVE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(20));
/// The pause after `accept` fails, as it does when descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    address: Address,
    socket: Socket,
}

enum Socket {
    Unix(UnixListener, SocketFile),
    Tcp(TcpListener),
}

impl Listener {
    /// Binds the socket in the state directory and each `--listen` address, and lists them in that
    /// order. The socket is bound last, since the CLI takes it as the sign that the daemon is up.
    pub async fn bind_all(config: &Config) -> Result<Vec<Self>> {
        let own = Address::Unix(config.socket.clone());
        let mut listeners = Vec::new();
        for address in config.args.listen.iter().filter(|address| **address != own).chain([&own]) {
            listeners.push(Self::bind(address.clone()).await.map_err(|error| {
                let message = format!("cannot listen on {address}: {error}");
                Failure::invalid(message, "Give --listen a free unix:PATH or loopback HOST:PORT.")
            })?);
        }
        listeners.rotate_right(1);
        Ok(listeners)
    }

    async fn bind(address: Address) -> io::Result<Self> {
        match address.clone() {
            Address::Unix(path) => {
                let (listener, file) = unblock(move || bind_unix(path)).await?;
                Ok(Self { address, socket: Socket::Unix(UnixListener::from_std(listener)?, file) })
            }
            Address::Tcp { host, port } if address.is_local() => {
                let listener = TcpListener::bind((host.as_str(), port)).await?;
                let address = Address::Tcp { host, port: listener.local_addr()?.port() };
                Ok(Self { address, socket: Socket::Tcp(listener) })
            }
            _ => Err(io::Error::other("beyond loopback the token would travel in the clear")),
        }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Serves until `stop`, then lets the open calls finish.
    pub async fn serve(self, gate: Gate, stop: CancellationToken) {
        let server = Server::builder()
            .http2_keepalive_interval(Some(KEEP_ALIVE.0))
            .http2_keepalive_timeout(Some(KEEP_ALIVE.1));
        let served = match self.socket {
            Socket::Unix(listener, file) => {
                let incoming = accept_all(|| async { Ok(listener.accept().await?.0) });
                let stopped = async {
                    stop.cancelled().await;
                    drop(file);
                };
                server.serve_with_incoming_shutdown(gate, incoming, stopped).await
            }
            Socket::Tcp(listener) => {
                let incoming = accept_all(|| async {
                    let (stream, _) = listener.accept().await?;
                    stream.set_nodelay(true).map(|()| stream)
                });
                server.serve_with_incoming_shutdown(gate, incoming, stop.cancelled()).await
            }
        };
        if let Err(error) = served {
            tracing::error!(address = %self.address, %error, "no longer listening");
        }
    }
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
