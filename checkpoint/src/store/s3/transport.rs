//! The HTTP client under `object_store`.
//!
//! It times out on silence and not on duration, so a store that is down fails soon and a slow
//! transfer still ends.

use std::convert::Infallible;
use std::error::Error;
use std::iter;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Certificate, redirect};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::fault::{Fault, error_code};
use super::retry::Retries;
use crate::threads::lock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a request may make no progress.
pub const SILENCE: Duration = Duration::from_secs(8);
/// An upload that has been slow gets up to this much longer, for the socket's buffers to drain.
const MAX_DRAIN: Duration = Duration::from_secs(30);
/// Shorter than the time after which S3 closes an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(15);
/// An upload is handed over in pieces of this size, each of which counts as progress.
const PIECE: usize = 16 << 10;
/// Above the largest object of the format.
pub const MAX_ANSWER: usize = 80 << 20;

#[derive(Debug)]
pub struct Connector {
    /// Trusted beside those of the system.
    pub authorities: Vec<Certificate>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // It fails only if the program has chosen a provider already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let allow_http = options.get_config_value(&ClientConfigKey::AllowHttp);
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("agentd/", env!("CARGO_PKG_VERSION")))
                .https_only(allow_http.as_deref() != Some("true"))
                .http1_only()
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_idle_timeout(IDLE_CONNECTION)
        };
        let client = (builder().tls_certs_merge(self.authorities.clone()).build())
            // A system without certificates can still reach an http:// endpoint.
            .or_else(|_| builder().tls_certs_only(self.authorities.clone()).build())
            .map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        Ok(HttpClient::new(Transport(client)))
    }
}

#[derive(Debug)]
struct Transport(reqwest::Client);

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut retries = Retries::default();
        loop {
            let started = Instant::now();
            let flow = Arc::new(Mutex::new(Flow { moved: started, bytes: 0 }));
            let fault = match self.exchange(request.clone(), &flow).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let idle = if lock(&flow).bytes > PIECE { Duration::ZERO } else { started.elapsed() };
            match retries.pause(idle).filter(|_| fault.is_transient()) {
                Some(pause) => sleep(pause).await,
                // `object_store` never retries this kind.
                None => return Err(HttpError::new(HttpErrorKind::Unknown, fault)),
            }
        }
    }
}

impl Transport {
    async fn exchange(
        &self,
        request: HttpRequest,
        flow: &Arc<Mutex<Flow>>,
    ) -> Result<HttpResponse, Fault> {
        let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let silent = || Fault::Silent { host: host.clone() };
        let broken = |error: reqwest::Error| {
            if error.is_connect() && error.is_timeout() {
                let reason = format!("no answer within {CONNECT_TIMEOUT:?}");
                return Fault::Broken { host: host.clone(), reason };
            }
            // The outer errors quote the URL, which for web identity holds the token.
            let error = error.without_url();
            let root = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            let reason = root.last().map(ToString::to_string).unwrap_or_default();
            Fault::Broken { host: host.clone(), reason }
        };

        let started = lock(flow).moved;
        let request = request.map(|body| {
            reqwest::Body::wrap(Upload { body, part: Bytes::new(), flow: flow.clone() })
        });
        let mut answer = pin!(self.0.execute(request.try_into().map_err(broken)?));
        let deadline = || {
            let moved = lock(flow).moved;
            moved + SILENCE + (moved - started).min(MAX_DRAIN)
        };
        let mut answer = loop {
            match timeout_at(deadline(), &mut answer).await {
                Ok(answer) => break answer.map_err(broken)?,
                Err(_) if deadline() <= Instant::now() => return Err(silent()),
                Err(_) => {}
            }
        };

        let expected = answer.content_length().unwrap_or(0).min(MAX_ANSWER as u64);
        let mut body = Vec::with_capacity(expected as usize);
        while let Some(piece) =
            timeout(SILENCE, answer.chunk()).await.map_err(|_| silent())?.map_err(broken)?
        {
            if body.len() + piece.len() > MAX_ANSWER {
                return Err(Fault::Excessive { host });
            }
            body.extend_from_slice(&piece);
            lock(flow).bytes += piece.len();
        }
        let status = answer.status();
        if !status.is_success() {
            let code = error_code(&body).unwrap_or_default();
            return Err(Fault::Refused { host, status, code });
        }
        Ok(http::Response::from(answer).map(|_| body.into()))
    }
}

/// What one try has carried.
struct Flow {
    /// When the connection last took some of the request.
    moved: Instant,
    /// In both directions.
    bytes: usize,
}

/// A request's body that notes when the connection last took some of it.
struct Upload {
    body: HttpRequestBody,
    /// What is left of the last part that `body` gave.
    part: Bytes,
    flow: Arc<Mutex<Flow>>,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        lock(&self.flow).moved = Instant::now();
        while self.part.is_empty() {
            // The body is in memory, so it cannot fail.
            let Some(Ok(frame)) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
                return Poll::Ready(None);
            };
            self.part = frame.into_data().unwrap_or_default();
        }
        let length = self.part.len().min(PIECE);
        lock(&self.flow).bytes += length;
        Poll::Ready(Some(Ok(Frame::data(self.part.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.part.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.body.size_hint().lower() + self.part.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpSocket, TcpStream};

    use super::*;

    #[tokio::test]
    async fn a_connection_that_is_not_answered_names_the_limit() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(0).unwrap();
        let address = listener.local_addr().unwrap();
        let _fills_the_backlog = TcpStream::connect(address).await.unwrap();
        #[allow(deprecated, reason = "the provider that `Connector` installs")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = client.connect_timeout(Duration::from_millis(50)).build().unwrap();

        let request = http::Request::get(format!("http://{address}/"));
        let request = request.body(HttpRequestBody::empty()).unwrap();
        let flow = Arc::new(Mutex::new(Flow { moved: Instant::now(), bytes: 0 }));
        let fault = Transport(client).exchange(request, &flow).await.unwrap_err();
        assert!(fault.to_string().ends_with("no answer within 4s"), "{fault}");
    }
}
