//! Writes to the agent's stdin, in order, without ever making the session's task wait.

use std::{mem, time::Duration};

use agentd_types::{ApiError, ErrorCode, Result};
use bytes::Bytes;
use tokio::{io::AsyncWriteExt, net::unix::pipe, sync::mpsc, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    process::{StdinDeduplicator, Terminal},
    session::{Typed, command::Reply, error::Error},
};

/// How many writes may wait for an agent that is not reading. An interrupt adds one for each
/// open approval at once.
const MAX_QUEUED_WRITES: usize = 1024;
/// How many may be a client's, so that the daemon's own always fit. Each takes two places.
const MAX_TYPED_WRITES: usize = 64;
const MAX_TYPED_LINE_BYTES: usize = 64 << 20;
/// How long, and how often, to look whether a command has read a message.
const READ_CHECKS: (u32, Duration) = (50, Duration::from_millis(5));

enum Write {
    Bytes(Bytes),
    Close,
    /// Reports on the writes before it, once they are in the pipe.
    Written(Reply<()>),
    /// The same, once they have been read or the agent has had its chance.
    Read(Reply<()>),
}

pub struct Stdin {
    queue: mpsc::Sender<Write>,
    is_terminal: bool,
    /// The start of a client's line, held so that the daemon's own lines cannot land inside it.
    partial_line: Vec<u8>,
    serials: StdinDeduplicator,
    _writer: AbortOnDropHandle<()>,
}

impl Stdin {
    pub fn new(pipe: pipe::Sender, is_terminal: bool) -> Self {
        let (queue, writes) = mpsc::channel(MAX_QUEUED_WRITES);
        let _writer = AbortOnDropHandle::new(tokio::spawn(write_all(pipe, writes)));
        Self {
            queue,
            is_terminal,
            partial_line: Vec::new(),
            serials: StdinDeduplicator::default(),
            _writer,
        }
    }

    pub fn write(&self, bytes: Bytes) {
        self.enqueue(Write::Bytes(bytes));
    }

    pub fn close(&self) {
        self.enqueue(match self.is_terminal {
            true => Write::Bytes(Terminal::END_OF_INPUT.into()),
            false => Write::Close,
        });
    }

    pub fn when_written(&self, reply: Reply<()>) {
        self.enqueue(Write::Written(reply));
    }

    pub fn when_read(&self, reply: Reply<()>) {
        self.enqueue(Write::Read(reply));
    }

    /// The part of a client's input that is to be written: none of a retry, and with `by_line` only
    /// whole lines.
    pub fn admit(&mut self, typed: &Typed, by_line: bool) -> Result<Bytes> {
        if (MAX_QUEUED_WRITES - self.queue.capacity()).div_ceil(2) >= MAX_TYPED_WRITES {
            let message = format!("the agent is not reading, and {MAX_TYPED_WRITES} writes wait");
            let fix = "Wait for each write to return before the next.";
            return Err(ApiError::new(ErrorCode::LimitExceeded, message, fix));
        }
        let rest = memchr::memchr(b'\n', &typed.data).unwrap_or(typed.data.len());
        let length = self.partial_line.len() + rest;
        // Its start goes too, or no line could follow it.
        ApiError::check_limit("the length of a line of input", length, MAX_TYPED_LINE_BYTES)
            .inspect_err(|_| self.partial_line = Vec::new())?;
        if typed.serial.as_ref().is_some_and(|serial| self.serials.is_retry(serial)) {
            return Ok(Bytes::new());
        }
        let data = &typed.data;
        let whole = match data.iter().rposition(|&byte| byte == b'\n') {
            _ if !by_line || typed.close => data.len(),
            Some(newline) => newline + 1,
            None => {
                self.partial_line.extend_from_slice(data);
                return Ok(Bytes::new());
            }
        };
        let mut lines = mem::replace(&mut self.partial_line, data[whole..].to_vec());
        lines.extend_from_slice(&data[..whole]);
        Ok(lines.into())
    }

    fn enqueue(&self, write: Write) {
        if self.queue.try_send(write).is_err() {
            tracing::warn!("the agent has stopped reading, so a write to it is dropped");
        }
    }
}

async fn write_all(pipe: pipe::Sender, mut writes: mpsc::Receiver<Write>) {
    let (mut pipe, mut was_lost) = (Some(pipe), false);
    while let Some(write) = writes.recv().await {
        let reply = match write {
            Write::Bytes(bytes) => {
                was_lost |= match &mut pipe {
                    Some(pipe) => pipe.write_all(&bytes).await.is_err(),
                    None => !bytes.is_empty(),
                };
                continue;
            }
            Write::Close => {
                pipe = None;
                continue;
            }
            Write::Written(reply) => reply,
            Write::Read(reply) => {
                let (checks, pause) = READ_CHECKS;
                let is_unread =
                    |pipe| rustix::io::ioctl_fionread(pipe).is_ok_and(|bytes| bytes > 0);
                for _ in (0..checks).take_while(|_| pipe.as_ref().is_some_and(is_unread)) {
                    sleep(pause).await;
                }
                reply
            }
        };
        reply.send(if was_lost { Err(Error::InputClosed.into()) } else { Ok(()) });
    }
}
