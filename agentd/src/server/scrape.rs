//! Answers `GET /metrics` on `--metrics-listen`, one request to a connection.

use std::{io, pin::pin, time::Duration};

use agentd_client::Address;
use agentd_types::{ApiError, Result};
use futures_util::StreamExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::listen::accept_all;
use crate::{api::metrics_text, metrics::CONTENT_TYPE, session::Registry};

/// How many connections are served at once. The rest wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 16;
/// The most that a request's line and headers may take.
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// How many headers a request may have.
const MAX_HEADERS: usize = 64;
/// How long a connection may last.
const MAX_CONNECTION_TIME: Duration = Duration::from_secs(5);

const OK: &str = "200 OK";
const TOO_LARGE: &str = "431 Request Header Fields Too Large";

pub struct Endpoint {
    listener: TcpListener,
    pub address: String,
}

impl Endpoint {
    /// Any interface will do, since the metrics name no session and need no token.
    pub async fn bind(address: &Address) -> Result<Self> {
        let bound = async {
            let Address::Tcp { host, port } = address else {
                return Err(io::Error::other("it is not a TCP address"));
            };
            let listener = TcpListener::bind((host.as_str(), *port)).await?;
            Ok(Self { address: listener.local_addr()?.to_string(), listener })
        };
        bound.await.map_err(|error| {
            let message = format!("cannot serve metrics on {address}: {error}");
            ApiError::invalid(message, "Give --metrics-listen a free HOST:PORT.")
        })
    }

    /// Serves for as long as the daemon lives, so that its last checkpoints can be watched too.
    pub async fn serve(self, registry: Registry) {
        let connections = pin!(accept_all(|| async { Ok(self.listener.accept().await?.0) }));
        let answers = connections.map(|connection| {
            timeout(MAX_CONNECTION_TIME, async { answer(connection?, &registry).await })
        });
        answers.buffer_unordered(MAX_CONNECTIONS).for_each(|_| async {}).await;
    }
}

async fn answer(mut connection: TcpStream, registry: &Registry) -> io::Result<()> {
    let (status, wants_body) = read_request(&mut connection).await?;
    let (kind, body) = match status {
        OK => (CONTENT_TYPE, metrics_text(registry)),
        _ => ("text/plain", format!("{status}. Use GET /metrics.\n")),
    };
    let (length, body) = (body.len(), if wants_body { body.as_str() } else { "" });
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n{body}"
    );
    connection.write_all(response.as_bytes()).await?;
    connection.shutdown().await?;
    // To close with input unread would reset the connection, and the answer could be lost.
    let mut rest = connection.take(MAX_REQUEST_BYTES as u64);
    tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.map(drop)
}

/// Returns the status to answer with, and whether the answer has a body.
async fn read_request(connection: &mut TcpStream) -> io::Result<(&'static str, bool)> {
    let (mut head, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
    while length < head.len() {
        match connection.read(&mut head[length..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let status = match request.parse(&head[..length]) {
            Ok(httparse::Status::Partial) => continue,
            Err(httparse::Error::TooManyHeaders) => TOO_LARGE,
            Err(_) => "400 Bad Request",
            Ok(_) => match (request.method, request.path.and_then(|it| it.split('?').next())) {
                (Some("GET" | "HEAD"), Some("/metrics")) => OK,
                (_, Some("/metrics")) => "405 Method Not Allowed",
                _ => "404 Not Found",
            },
        };
        return Ok((status, request.method != Some("HEAD")));
    }
    Ok((TOO_LARGE, true))
}
