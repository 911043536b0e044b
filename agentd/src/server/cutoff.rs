//! Ends a call from outside, whether it is receiving, at work or responding.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use agentd_types::ApiError;
use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use tonic::{Status, body::Body};

/// Serves `request`, and fails it with the outcome of `cause` if that comes before its end.
pub async fn until<F: Future<Output = Response<Body>>>(
    cause: impl Future<Output = ApiError> + Send + 'static,
    request: Request<Body>,
    serve: impl FnOnce(Request<Body>) -> F,
) -> Response<Body> {
    let cause = cause.boxed().shared();
    let cut = |body| Body::new(Cutoff { body: Some(body), cause: cause.clone() });
    tokio::select! {
        biased;
        failure = cause.clone() => Status::from(failure).into_http(),
        response = serve(request.map(cut)) => response.map(cut),
    }
}

struct Cutoff {
    /// None once it has been cut off.
    body: Option<Body>,
    cause: Shared<BoxFuture<'static, ApiError>>,
}

impl http_body::Body for Cutoff {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { body: slot, cause } = &mut *self;
        let Some(body) = slot else { return Poll::Ready(None) };
        let Poll::Ready(failure) = cause.poll_unpin(cx) else {
            return Pin::new(body).poll_frame(cx);
        };
        *slot = None;
        let mut trailers = HeaderMap::new();
        let added = Status::from(failure).add_header(&mut trailers);
        Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
