//! Looks at a gRPC body as it passes, without changing or delaying it.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use agentd_proto::MAX_MESSAGE_BYTES;
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tonic::{Status, body::Body};

/// Before each message come a flag and its length.
const PREFIX_BYTES: usize = 5;

/// Shows `look` each frame of `body`.
pub fn tap(body: Body, look: impl FnMut(&Frame<Bytes>) + Send + Unpin + 'static) -> Body {
    Body::new(Tap { body, look })
}

struct Tap<F> {
    body: Body,
    look: F,
}

impl<F: FnMut(&Frame<Bytes>) + Unpin> http_body::Body for Tap<F> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let next = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &next {
            (self.look)(frame);
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Gathers a body's first message from its frames.
#[derive(Default)]
pub struct FirstMessage {
    gathered: Vec<u8>,
    is_over: bool,
}

impl FirstMessage {
    /// Returns the message with the frame that completes it, unless it is over the API's limit.
    pub fn add(&mut self, frame: &Frame<Bytes>) -> Option<Bytes> {
        self.gathered.extend_from_slice(frame.data_ref().filter(|_| !self.is_over)?);
        let &[_, length @ ..] = self.gathered.first_chunk::<PREFIX_BYTES>()?;
        let length = u32::from_be_bytes(length) as usize;
        let is_whole = self.gathered.len() - PREFIX_BYTES >= length;
        self.is_over = is_whole || length > MAX_MESSAGE_BYTES;
        let gathered = Bytes::from(self.is_over.then(|| std::mem::take(&mut self.gathered))?);
        is_whole.then(|| gathered.slice(PREFIX_BYTES..PREFIX_BYTES + length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_message_is_found_once_however_it_is_cut() {
        let body = b"\0\0\0\0\x03one\0\0\0\0\x03two";
        for size in 1..=body.len() {
            let mut first = FirstMessage::default();
            let frames = body.chunks(size).map(|part| Frame::data(Bytes::from_static(part)));
            let found: Vec<_> = frames.filter_map(|frame| first.add(&frame)).collect();
            assert_eq!(found, ["one"], "in frames of {size}");
        }
    }
}
