//! Builds the HTTP/2 channel to a daemon.

use std::{io, time::Duration};

use hyper_util::rt::TokioIo;
use tonic::transport::{Channel, Endpoint};

use crate::{
    Address, Error,
    error::{ConnectError, FailureStage},
    socket::{Socket, open_tcp, with_connect_timeout},
    tls::{self, TlsFiles},
};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(15);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// This is the largest window that HTTP/2 allows, so only the streams' windows bound memory. `h2`
/// counts each unread frame as 256 bytes, and ends the connection when they add up to half of this
/// window. One stream's window can hold 350,000 one-byte events, which must not reach that limit.
const CONNECTION_WINDOW_BYTES: u32 = (1 << 31) - 1;
/// HTTP/2's default of 16 KiB would split each chunk of output into many frames.
const MAX_FRAME_BYTES: u32 = 1 << 20;

/// Returns a channel that connects on first use, and again whenever it has lost its connection.
pub(crate) fn channel(address: &Address, tls: TlsFiles) -> Channel {
    let endpoint = match address {
        Address::Tcp { .. } => Endpoint::from_shared(format!("http://{address}")).ok(),
        Address::Tls { .. } => Endpoint::from_shared(address.to_string()).ok(),
        _ => None,
    };
    let address = address.clone();
    endpoint
        .unwrap_or_else(|| Endpoint::from_static("http://localhost"))
        .http2_keep_alive_interval(KEEP_ALIVE_INTERVAL)
        .keep_alive_timeout(KEEP_ALIVE_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .connect_with_connector_lazy(tower::service_fn(move |_| {
            let address = address.clone();
            let tls = tls.clone();
            async move { connect(&address, &tls).await.map(TokioIo::new).map_err(ConnectError) }
        }))
}

async fn connect(address: &Address, tls: &TlsFiles) -> Result<Box<dyn Socket>, Error> {
    let socket = match address {
        Address::Tls { host, port } => {
            let handshake = tls.load().await?;
            with_connect_timeout(async {
                let stream = handshake.run(host, open_tcp(host, *port).await?).await?;
                Ok(Box::new(stream) as Box<dyn Socket>)
            })
            .await
        }
        _ => with_connect_timeout(address.open_socket()).await,
    };
    socket.map_err(|cause| connect_error(address, &cause))
}

fn connect_error(address: &Address, cause: &io::Error) -> Error {
    tls::handshake_error(address, cause)
        .unwrap_or_else(|| Error::unreachable(address, FailureStage::NotConnected, cause))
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
