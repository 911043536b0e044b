//! Aborts a call from outside its handler, whether it is receiving, working or responding.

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

/// Passes `request` to `serve`. If `abort` completes before the call has ended, the call fails with
/// the error that `abort` returns.
pub async fn serve_until<F: Future<Output = Response<Body>>>(
    abort: impl Future<Output = ApiError> + Send + 'static,
    request: Request<Body>,
    serve: impl FnOnce(Request<Body>) -> F,
) -> Response<Body> {
    let abort = abort.boxed().shared();
    let abortable = |body| Body::new(AbortableBody { body: Some(body), abort: abort.clone() });
    tokio::select! {
        biased;
        error = abort.clone() => Status::from(error).into_http(),
        response = serve(request.map(abortable)) => response.map(abortable),
    }
}

/// A body that ends early, with the error in its trailers, once `abort` completes.
struct AbortableBody {
    /// This is `None` after the abort.
    body: Option<Body>,
    abort: Shared<BoxFuture<'static, ApiError>>,
}

impl http_body::Body for AbortableBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        let Some(body) = &mut this.body else { return Poll::Ready(None) };
        let Poll::Ready(error) = this.abort.poll_unpin(cx) else {
            return Pin::new(body).poll_frame(cx);
        };
        this.body = None;
        let mut trailers = HeaderMap::new();
        let added = Status::from(error).add_header(&mut trailers);
        Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
