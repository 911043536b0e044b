//! Opens sockets, and tunes the HTTP/2 channel that runs over them.

use std::{io, time::Duration};

use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tonic::transport::{Channel, Endpoint};

use crate::{
    Address, Error,
    error::Origin,
    tls::{self, TlsFiles},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(15);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// Far above one stream's window, so that a stream that nobody reads cannot hold up other calls.
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
/// HTTP/2's default of 16 KiB would cut each piece of output into many frames.
const MAX_FRAME_BYTES: u32 = 1 << 20;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A failure to connect, in a type that can be found among the causes of a status.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct DialError(pub Error);

impl Address {
    /// Checks that something accepts connections here. Nothing is sent to it.
    pub async fn probe(&self) -> Result<(), Error> {
        in_time(open(self)).await.map(drop).map_err(|cause| failure(self, &cause))
    }
}

/// A channel that connects on first use, and again whenever it has lost its connection.
pub(crate) fn channel(address: &Address, tls: TlsFiles) -> Channel {
    let origin = match address {
        Address::Tcp { .. } => Endpoint::from_shared(format!("http://{address}")).ok(),
        Address::Tls { .. } => Endpoint::from_shared(address.to_string()).ok(),
        _ => None,
    };
    let address = address.clone();
    origin
        .unwrap_or_else(|| Endpoint::from_static("http://localhost"))
        .http2_keep_alive_interval(KEEP_ALIVE_INTERVAL)
        .keep_alive_timeout(KEEP_ALIVE_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .connect_with_connector_lazy(tower::service_fn(move |_| {
            let (address, tls) = (address.clone(), tls.clone());
            async move { dial(&address, &tls).await.map(TokioIo::new).map_err(DialError) }
        }))
}

async fn dial(address: &Address, tls: &TlsFiles) -> Result<Box<dyn Socket>, Error> {
    let socket = match address {
        Address::Tls { host, port } => {
            let handshake = tls.load().await?;
            in_time(async {
                let stream = handshake.run(host, open_tcp(host, *port).await?).await?;
                Ok(Box::new(stream) as Box<dyn Socket>)
            })
            .await
        }
        _ => in_time(open(address)).await,
    };
    socket.map_err(|cause| failure(address, &cause))
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(CONNECT_TIMEOUT, step).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
}

fn failure(address: &Address, cause: &io::Error) -> Error {
    tls::refusal(address, cause)
        .unwrap_or_else(|| Error::unreachable(address, Origin::NotConnected, cause))
}

async fn open_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true).map(|()| stream)
}

/// Opens the socket, without TLS.
async fn open(address: &Address) -> io::Result<Box<dyn Socket>> {
    match address {
        Address::Tcp { host, port } | Address::Tls { host, port } => {
            Ok(Box::new(open_tcp(host, *port).await?))
        }
        #[cfg(unix)]
        Address::Unix(path) => Ok(Box::new(open_unix(path).await?)),
        #[cfg(not(unix))]
        Address::Unix(_) => Err(io::Error::other("this system has no Unix sockets")),
    }
}

#[cfg(unix)]
async fn open_unix(path: &std::path::Path) -> io::Result<tokio::net::UnixStream> {
    use std::os::{fd::AsRawFd, unix::net::SocketAddr};

    use tokio::{fs::File, net::UnixStream};

    // A path that does not fit in `sun_path` is reached through a descriptor of its directory.
    if cfg!(target_os = "linux")
        && SocketAddr::from_pathname(path).is_err()
        && let (Some(parent), Some(name)) = (path.parent(), path.file_name())
    {
        let directory = File::open(parent).await?;
        let short = std::path::PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd()));
        return UnixStream::connect(short.join(name)).await;
    }
    UnixStream::connect(path).await
}
