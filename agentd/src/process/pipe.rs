//! One of a process's output pipes.

use std::future::pending;

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use tokio::{io::AsyncReadExt, net::unix::pipe};

const READ_BYTES: usize = 256 << 10;
/// The most that a pipe can hold, unless an administrator allows more.
const MAX_LEFT_BYTES: usize = 1 << 20;

pub struct OutputPipe {
    /// None after the end of the output.
    receiver: Option<pipe::Receiver>,
    buffer: Vec<u8>,
}

impl OutputPipe {
    pub fn new(receiver: pipe::Receiver) -> Self {
        Self { receiver: Some(receiver), buffer: Vec::with_capacity(READ_BYTES) }
    }

    /// The next bytes. Never returns once the pipe is closed, which is not the process's end.
    pub async fn read(&mut self) -> Bytes {
        if let Some(receiver) = &mut self.receiver {
            self.buffer.clear();
            if let Ok(1..) = receiver.read_buf(&mut self.buffer).await {
                return Bytes::copy_from_slice(&self.buffer);
            }
            self.receiver = None;
        }
        pending().await
    }

    /// What the pipe holds right now. It does not wait for a writer that outlives the process.
    pub fn drain(&mut self) -> Bytes {
        let Some(receiver) = &self.receiver else { return Bytes::new() };
        let mut left = Vec::new();
        // A terminal gives 4 KiB at a time.
        while left.len() < MAX_LEFT_BYTES {
            self.buffer.clear();
            let Ok(1..) = rustix::io::read(receiver, spare_capacity(&mut self.buffer)) else {
                break;
            };
            left.extend_from_slice(&self.buffer);
        }
        left.into()
    }
}
