//! Reads what a client asks of the proxy: a CONNECT tunnel, or one plain HTTP request.

use std::io::{self, Read};

use super::allow_list::NetworkHost;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 256;
/// These headers are either meant for the proxy, or set by it.
const HEADERS_NOT_FORWARDED: [&str; 4] =
    ["host", "connection", "proxy-connection", "proxy-authorization"];

pub(super) struct ProxyRequest {
    pub host: NetworkHost,
    pub port: u16,
    pub is_tunnel: bool,
    /// The bytes to send to the server before the rest of the client's.
    pub initial_bytes: Vec<u8>,
}

impl ProxyRequest {
    pub(super) fn read(mut client: impl Read) -> io::Result<Self> {
        let mut bytes = vec![0; MAX_HEAD_BYTES];
        let mut length = 0;
        // Stop when the buffer is full, because a read into a full buffer waits for the time-out.
        while length < MAX_HEAD_BYTES {
            match client.read(&mut bytes[length..])? {
                0 => return Err(io::Error::other("the request's head is cut short")),
                count => length += count,
            }
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(end) =
                head.parse(&bytes[..length]).map_err(io::Error::other)?
            {
                let mut request = Self::from_head(&head).ok_or_else(|| {
                    io::Error::other("expected CONNECT HOST:PORT or an http:// URL")
                })?;
                request.initial_bytes.extend_from_slice(&bytes[end..length]);
                return Ok(request);
            }
        }
        Err(io::Error::other(format!("the request's head is over {MAX_HEAD_BYTES} bytes")))
    }

    fn from_head(head: &httparse::Request) -> Option<Self> {
        let method = head.method?;
        let target = head.path?;
        if method == "CONNECT" {
            let (host, port) = NetworkHost::parse(target)?;
            return Some(Self { host, port: port?, is_tunnel: true, initial_bytes: Vec::new() });
        }
        let url = target.strip_prefix("http://")?;
        let (authority, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
        let (host, port) = NetworkHost::parse(authority)?;
        let slash = if path.starts_with('/') { "" } else { "/" };
        let line = format!("{method} {slash}{path} HTTP/1.{}", head.version?);
        // The connection is closed after this request. Otherwise the client might reuse it, and send
        // this server a request that is meant for another.
        let mut initial_bytes =
            format!("{line}\r\nHost: {authority}\r\nConnection: close\r\n").into_bytes();
        for header in head.headers.iter() {
            if !HEADERS_NOT_FORWARDED.iter().any(|name| name.eq_ignore_ascii_case(header.name)) {
                initial_bytes
                    .extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        initial_bytes.extend_from_slice(b"\r\n");
        Some(Self { host, port: port.unwrap_or(80), is_tunnel: false, initial_bytes })
    }
}
