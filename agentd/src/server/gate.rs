//! The layer around every service: it admits or refuses each call, and has it audited.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use http_body::Body as _;
use tokio::time::timeout;
use tonic::{Status, body::Body, service::Routes};
use tower::{Service, ServiceExt};

use super::{audit::Call, auth::Tokens, methods::Method};
use crate::{
    api::{Access, Presence},
    failure::{Code, Failure, Result},
};

/// The one service that needs no token.
const HEALTH: &str = "/grpc.health.v1.Health/";
/// How long a refusal waits for the request, so that the audit can name its session.
const REFUSAL_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Gate {
    routes: Routes,
    tokens: Arc<Tokens>,
    presence: Presence,
}

impl Gate {
    /// `presence` is told of each call that is let through.
    pub fn new(routes: Routes, tokens: Tokens, presence: Presence) -> Self {
        Self { routes: routes.prepare(), tokens: Arc::new(tokens), presence }
    }

    async fn handle(self, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        if request.uri().path().starts_with(HEALTH) {
            return self.routes.oneshot(request).await;
        }
        let method = Method::at(request.uri().path());
        let bearer = self.tokens.check(request.headers());
        let (call, mut request) = Call::begin(method, &bearer, request);
        let response = match bearer.and_then(|access| permit(access, method)) {
            Ok(access) => {
                // A scrape must not keep a daemon from exiting.
                if method.name != "GetMetrics" {
                    drop(self.presence.enter());
                }
                request.extensions_mut().insert(access);
                self.routes.oneshot(request).await?
            }
            Err(failure) => {
                if !method.only_reads {
                    let first = poll_fn(|cx| Pin::new(request.body_mut()).poll_frame(cx));
                    timeout(REFUSAL_PATIENCE, first).await.ok();
                }
                Status::from(failure).into_http()
            }
        };
        Ok(call.end_with(response))
    }
}

fn permit(access: Access, method: Method) -> Result<Access> {
    if access == Access::Full || method.only_reads {
        return Ok(access);
    }
    let message = format!("the token is read-only, so it may not call {}", method.name);
    Err(Failure::new(Code::PermissionDenied, message, "Use the daemon's main token."))
}

impl Service<Request<Body>> for Gate {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.clone().handle(request).boxed()
    }
}
