//! Masks a response on its way back to the sandbox.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header::CONTENT_LENGTH};
use hyper::body::{Body, Frame, Incoming};

use crate::mask::{Length, Masks, StreamMasker};

/// A body that is known to be longer keeps its length, which a download needs for its progress.
const MAX_RESIZED_BYTES: u64 = 1 << 20;

pub(crate) fn mask_response(response: Response<Incoming>, masks: &Masks) -> Response<MaskedBody> {
    let (mut head, body) = response.into_parts();
    mask_headers(&mut head.headers, masks);
    // The status line is the server's text too.
    head.extensions.remove::<hyper::ext::ReasonPhrase>();
    let keeps_length = body.is_end_stream() || body.size_hint().lower() > MAX_RESIZED_BYTES;
    if !keeps_length {
        head.headers.remove(CONTENT_LENGTH);
    }
    let masker =
        StreamMasker::new(masks.clone(), if keeps_length { Length::Same } else { Length::Any });
    Response::from_parts(
        head,
        MaskedBody { body, masker, masks: masks.clone(), trailers: None, has_ended: false },
    )
}

fn mask_headers(headers: &mut HeaderMap, masks: &Masks) {
    for value in headers.values_mut() {
        if let Some(masked) = masks.replace(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

pub(crate) struct MaskedBody {
    body: Incoming,
    masker: StreamMasker,
    masks: Masks,
    /// They wait here until the end of the data has been passed on.
    trailers: Option<HeaderMap>,
    has_ended: bool,
}

impl Body for MaskedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        while !self.has_ended {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()?;
            let data = match frame.map(Frame::into_data) {
                Some(Ok(data)) => self.masker.push(data),
                last => {
                    self.trailers =
                        last.and_then(Result::err).and_then(|frame| frame.into_trailers().ok());
                    self.has_ended = true;
                    self.masker.flush()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
        Poll::Ready(self.trailers.take().map(|mut trailers| {
            mask_headers(&mut trailers, &self.masks);
            Ok(Frame::trailers(trailers))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && !self.masker.is_holding() && self.trailers.is_none()
    }
}
