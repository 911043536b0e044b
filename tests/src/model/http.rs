//! Just enough HTTP/1.1 and server-sent events for one model call per connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

const MAX_REQUEST_BYTES: u64 = 128 << 20;

pub(super) struct HttpRequest {
    /// The path, without its query.
    pub path: String,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// Null if it is not JSON.
    pub body: Value,
}

pub(super) fn read_request(stream: &TcpStream) -> io::Result<HttpRequest> {
    let mut reader = BufReader::new(stream.take(MAX_REQUEST_BYTES));
    let mut first_line = String::new();
    reader.read_line(&mut first_line)?;
    let path = first_line.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
    let mut headers = BTreeMap::new();
    for line in reader.by_ref().lines() {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    let length = headers.get("content-length").and_then(|length| length.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    Ok(HttpRequest { path, headers, body })
}

/// Sends an error in a shape that the clients of all four APIs read.
pub(super) fn refuse(stream: &TcpStream, status: u16, message: &str) -> io::Result<()> {
    let error = json!({"type": "invalid_request_error", "code": status, "message": message});
    send_json(stream, status, &json!({"type": "error", "error": error}))
}

pub(super) fn send_json(mut stream: &TcpStream, status: u16, body: &Value) -> io::Result<()> {
    write_head(stream, status, "application/json")?;
    stream.write_all(body.to_string().as_bytes())
}

/// An event that is a string is sent without its quotes.
pub(super) fn stream_events(mut stream: &TcpStream, events: &[Value]) -> io::Result<()> {
    write_head(stream, 200, "text/event-stream")?;
    for event in events {
        let text = match (event, event["type"].as_str()) {
            (Value::String(text), _) => format!("data: {text}\n\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
            (_, None) => format!("data: {event}\n\n"),
        };
        stream.write_all(text.as_bytes())?;
    }
    Ok(())
}

fn write_head(mut stream: &TcpStream, status: u16, content_type: &str) -> io::Result<()> {
    let headers = format!("content-type: {content_type}\r\nconnection: close\r\n");
    write!(stream, "HTTP/1.1 {status} Scripted\r\n{headers}\r\n")
}
