//! Just enough HTTP/1.1 and server-sent events for one chat completion per connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

const MAX_REQUEST_BYTES: u64 = 64 << 20;

pub(super) fn read_json(stream: &TcpStream) -> io::Result<Value> {
    let mut reader = BufReader::new(stream.take(MAX_REQUEST_BYTES));
    let mut length = 0;
    for line in reader.by_ref().lines() {
        let line = line?.to_ascii_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    Ok(serde_json::from_reader(reader.take(length))?)
}

pub(super) fn refuse(mut stream: &TcpStream, message: &str) -> io::Result<()> {
    write_head(stream, "400 Bad Request", "application/json")?;
    let body = json!({"error": {"type": "invalid_request_error", "message": message}});
    stream.write_all(body.to_string().as_bytes())
}

/// Sends one word at a time, so that the agent has to join the pieces.
pub(super) fn stream_text(stream: &TcpStream, text: &str) -> io::Result<()> {
    stream_deltas(stream, text.split_inclusive(' ').map(|word| json!({"content": word})), "stop")
}

pub(super) fn stream_tool_calls(
    stream: &TcpStream,
    id: &str,
    name: &str,
    arguments: &[Value],
) -> io::Result<()> {
    let calls = arguments.iter().enumerate().map(|(index, arguments)| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"index": index, "id": format!("{id}_{index}"), "type": "function", "function": function})
    });
    stream_deltas(stream, [json!({"tool_calls": calls.collect::<Vec<_>>()})], "tool_calls")
}

fn stream_deltas(
    mut stream: &TcpStream,
    deltas: impl IntoIterator<Item = Value>,
    finish_reason: &str,
) -> io::Result<()> {
    write_head(stream, "200 OK", "text/event-stream")?;
    let choices = deltas.into_iter().map(|delta| json!({"index": 0, "delta": delta}));
    let last = json!({"index": 0, "delta": {}, "finish_reason": finish_reason});
    for choice in choices.chain([last]) {
        let chunk = json!({"object": "chat.completion.chunk", "choices": [choice]});
        stream.write_all(format!("data: {chunk}\n\n").as_bytes())?;
    }
    stream.write_all(b"data: [DONE]\n\n")
}

fn write_head(mut stream: &TcpStream, status: &str, content_type: &str) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {status}\r\ncontent-type: {content_type}\r\nconnection: close\r\n\r\n")
}
