//! An HTTP server for `GET /metrics`. It answers one request on each connection.

use std::{convert::Infallible, future::ready, io, net::SocketAddr, time::Duration};

use agentd_client::Address;
use agentd_types::{ApiError, Result};
use futures_util::StreamExt;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, CONNECTION, CONTENT_TYPE},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::accept::accept_forever;

/// How many connections are served at once. The rest wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 16;
/// The size limit of a request's first line and headers together.
const MAX_REQUEST_BYTES: usize = 8 << 10;
/// How many headers a request may have.
const MAX_HEADERS: usize = 64;
/// How long a connection may last.
const MAX_CONNECTION_TIME: Duration = Duration::from_secs(5);

const OPENMETRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A bound socket for Prometheus to scrape.
pub struct MetricsServer {
    listener: TcpListener,
    address: SocketAddr,
}

impl MetricsServer {
    /// The address may be on any interface, because the metrics name no session and need no token.
    pub async fn bind(address: &Address) -> Result<Self> {
        Self::bind_socket(address).await.map_err(|error| {
            let message = format!("cannot serve metrics on {address}: {error}");
            ApiError::invalid(message, "Give --metrics-listen a free HOST:PORT.")
        })
    }

    async fn bind_socket(address: &Address) -> io::Result<Self> {
        let Address::Tcp { host, port } = address else {
            return Err(io::Error::other("it is not a TCP address"));
        };
        let listener = TcpListener::bind((host.as_str(), *port)).await?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    /// Returns the bound address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the future is dropped. `render` returns the metrics as OpenMetrics text.
    pub async fn serve(self, render: impl Fn() -> String) {
        let render = &render;
        accept_forever(|| self.listener.accept())
            .for_each_concurrent(MAX_CONNECTIONS, |(stream, _)| async move {
                timeout(MAX_CONNECTION_TIME, serve_connection(stream, render)).await.ok();
            })
            .await;
    }
}

async fn serve_connection(mut stream: TcpStream, render: &impl Fn() -> String) -> io::Result<()> {
    let service = service_fn(|request| ready(Ok::<_, Infallible>(respond(&request, render))));
    let mut response = Vec::new();
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .title_case_headers(true)
        .max_header_size(MAX_REQUEST_BYTES)
        .max_buf_size(MAX_REQUEST_BYTES)
        .max_headers(MAX_HEADERS)
        .serve_connection(TokioIo::new(tokio::io::join(&mut stream, &mut response)), service);
    // If the request is malformed or too large, hyper writes a 4xx response before it fails.
    connection.await.ok();

    // hyper repeats the request's version, but this endpoint always gives its own, as RFC 9110
    // recommends. That is why the response goes through a buffer.
    if response.starts_with(b"HTTP/1.0") {
        response[..8].copy_from_slice(b"HTTP/1.1");
    }
    stream.write_all(&response).await?;
    stream.shutdown().await?;
    // Closing a socket that has unread input resets the connection, which could lose the response.
    let mut unread = stream.take(MAX_REQUEST_BYTES as u64);
    tokio::io::copy(&mut unread, &mut tokio::io::sink()).await?;
    Ok(())
}

fn respond(request: &Request<Incoming>, render: &impl Fn() -> String) -> Response<String> {
    if request.uri().path() != "/metrics" {
        return error_response(StatusCode::NOT_FOUND);
    }
    match *request.method() {
        Method::GET | Method::HEAD => response(StatusCode::OK, OPENMETRICS_TYPE, render()),
        _ => error_response(StatusCode::METHOD_NOT_ALLOWED),
    }
}

fn error_response(status: StatusCode) -> Response<String> {
    response(status, "text/plain", format!("{status}. Use GET /metrics.\n"))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    // hyper would leave this header out of the response to an HTTP/1.0 request.
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}
