//! The layer around every service: it admits or refuses each call, and has it audited.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use agentd_types::{ApiError, ErrorCode, Result};
use futures_util::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use http_body::Body as _;
use tokio::time::timeout;
use tonic::{Status, body::Body, service::Routes};
use tower::{Service, ServiceExt};

use super::{
    audit::Call,
    auth::Tokens,
    connection::Peer,
    cutoff,
    methods::Method,
    quota::{Quota, hold},
};
use crate::api::{Access, Presence};

/// The one service that needs no token.
const HEALTH: &str = "/grpc.health.v1.Health/";
/// How long a refusal waits for the request, so that the audit can name its session.
const REFUSAL_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Gate {
    routes: Routes,
    /// None on the port that serves only health.
    guard: Option<Arc<Guard>>,
}

struct Guard {
    tokens: Tokens,
    presence: Presence,
    calls: Quota,
}

impl Gate {
    /// `presence` is told of each call that is let through.
    pub fn new(routes: Routes, tokens: Tokens, presence: Presence, max_calls: usize) -> Self {
        let calls =
            Quota::new(max_calls, "calls open on the daemon", "End some, or raise --max-streams.");
        Self { routes: routes.prepare(), guard: Some(Arc::new(Guard { tokens, presence, calls })) }
    }

    /// A gate that lets only health calls through, whatever token is shown.
    pub fn health_only(&self) -> Self {
        Self { routes: self.routes.clone(), guard: None }
    }

    async fn handle(self, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        let Some(peer) = request.extensions().get::<Arc<Peer>>().cloned() else {
            return Ok(Status::internal("the call has no connection").into_http());
        };
        if request.uri().path().starts_with(HEALTH) {
            return Ok(match check_tls(&peer).and_then(|()| peer.health_calls.take()) {
                Ok(permit) => hold(permit, self.routes.oneshot(request).await?),
                Err(failure) => Status::from(failure).into_http(),
            });
        }
        let Some(guard) = self.guard else {
            return Ok(Status::unimplemented("this port serves only gRPC health").into_http());
        };
        let method = Method::at(request.uri().path());
        let bearer = match check_tls(&peer) {
            Ok(()) => guard.tokens.check(request.headers()).await,
            Err(failure) => Err(failure),
        };
        let (call, mut request) =
            Call::begin(method, &bearer.clone().map(|pass| pass.access), &peer, request);
        let admitted = bearer.and_then(|pass| {
            peer.admit();
            permit(pass.access, method)?;
            Ok((pass, [peer.calls.take()?, guard.calls.take()?]))
        });
        let response = match admitted {
            Ok((pass, permits)) => {
                // A scrape must not keep a daemon from exiting.
                if method.name != "GetMetrics" {
                    drop(guard.presence.enter());
                }
                request.extensions_mut().insert(pass.access);
                let revocation = async move { guard.tokens.revocation(pass).await };
                let serve = |request| self.routes.oneshot(request).map(|Ok(response)| response);
                hold(permits, name_size_limit(cutoff::until(revocation, request, serve).await))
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

fn check_tls(peer: &Peer) -> Result<()> {
    if !peer.lacks_tls {
        return Ok(());
    }
    let message = "the daemon requires TLS on this port, and the call came in plaintext";
    Err(ApiError::new(ErrorCode::TlsRequired, message, "Connect to https://HOST:PORT."))
}

/// tonic refuses a message that is too long by its prefix, with a status that has none of our codes.
fn name_size_limit(response: Response<Body>) -> Response<Body> {
    let status = Status::from_header_map(response.headers());
    let Some(status) = status.filter(|status| status.code() == tonic::Code::OutOfRange) else {
        return response;
    };
    let message = status.message().trim_start_matches("Error, decoded ");
    let fix = "Send less in one message. Files and input can be sent in pieces.";
    Status::from(ApiError::new(ErrorCode::LimitExceeded, message, fix)).into_http()
}

fn permit(access: Access, method: Method) -> Result<()> {
    if access == Access::Full || method.only_reads {
        return Ok(());
    }
    let message = format!("the token is read-only, so it may not call {}", method.name);
    Err(ApiError::new(ErrorCode::PermissionDenied, message, "Use the daemon's main token."))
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
