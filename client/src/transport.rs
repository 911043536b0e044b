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
/// The most that HTTP/2 allows, which leaves the streams' windows to bound memory. `h2` ends a
/// connection whose unread frames, at 256 bytes each, come to half of this, and one stream's window
/// holds 350,000 events of a byte.
const CONNECTION_WINDOW_BYTES: u32 = (1 << 31) - 1;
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

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use tonic::{body::Body, codegen::http::Request};
    use tower::ServiceExt;

    use super::*;

    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const PING: u8 = 6;
    const END_HEADERS: u8 = 4;
    const STATUS_200: u8 = 0x88;
    const PREFACE_BYTES: usize = 24;
    /// The size of a gRPC message with one byte of a command's output.
    const SMALLEST_EVENT: usize = 12;

    fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    }

    fn read_until(client: &mut TcpStream, kind: u8) -> io::Result<()> {
        let mut head = [0; 9];
        loop {
            client.read_exact(&mut head)?;
            client.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()])?;
            if head[3] == kind {
                return Ok(());
            }
        }
    }

    #[tokio::test]
    async fn a_whole_window_of_tiny_unread_frames_does_not_end_the_connection() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string().parse().unwrap();
        let server = tokio::task::spawn_blocking(move || {
            let (mut client, _) = listener.accept()?;
            client.set_read_timeout(Some(Duration::from_secs(60)))?;
            client.read_exact(&mut [0; PREFACE_BYTES])?;
            client.write_all(&frame(SETTINGS, 0, 0, &[]))?;
            read_until(&mut client, HEADERS)?;
            client.write_all(&frame(HEADERS, END_HEADERS, 1, &[STATUS_200]))?;
            let count = STREAM_WINDOW_BYTES as usize / SMALLEST_EVENT;
            client.write_all(&frame(DATA, 0, 1, &[0; SMALLEST_EVENT]).repeat(count))?;
            client.write_all(&frame(PING, 0, 0, &[0; 8]))?;
            read_until(&mut client, PING)
        });
        let channel = channel(&address, TlsFiles::default());
        let _unread = channel.clone().oneshot(Request::new(Body::empty())).await.unwrap();
        server.await.unwrap().expect("the client answers a ping");
    }
}
