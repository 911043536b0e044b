//! The HTTP client under `object_store`.
//!
//! It times out on silence and not on duration, so a store that is down fails soon and a slow
//! transfer still ends. It also reduces each refusal to its status and code, because S3's error
//! bodies quote the credentials of the request.

use std::convert::Infallible;
use std::error::Error;
use std::io::ErrorKind;
use std::iter;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Certificate, redirect};
use tokio::time::{Instant, timeout, timeout_at};

use crate::threads::lock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a request may make no progress.
const SILENCE: Duration = Duration::from_secs(8);
/// An upload that has been slow gets up to this much longer, for the socket's buffers to drain.
const MAX_DRAIN: Duration = Duration::from_secs(30);
/// Shorter than the time after which S3 closes an idle connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(15);
/// An upload is handed over in pieces of this size, each of which counts as progress.
const PIECE: usize = 16 << 10;
/// Above the largest object of the format.
const MAX_ANSWER: usize = 80 << 20;
const MAX_CODE: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{host} answered {status}{}", explain(code))]
    Refused { host: String, status: StatusCode, code: String },
    #[error("{host} was silent for {SILENCE:?}")]
    Silent { host: String },
    #[error("the connection to {host} failed: {reason}")]
    Broken { host: String, reason: String },
    #[error("{host} sent more than {MAX_ANSWER} bytes")]
    Excessive { host: String },
}

impl Fault {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused { code, .. } if code == "NoSuchKey" => ErrorKind::NotFound,
            Self::Refused { status, .. } => match *status {
                StatusCode::PRECONDITION_FAILED | StatusCode::NOT_MODIFIED => {
                    ErrorKind::AlreadyExists
                }
                StatusCode::RANGE_NOT_SATISFIABLE => ErrorKind::UnexpectedEof,
                _ => ErrorKind::Other,
            },
            Self::Silent { .. } => ErrorKind::TimedOut,
            Self::Broken { .. } | Self::Excessive { .. } => ErrorKind::Other,
        }
    }

    /// Every request may be sent again: a write that meets its own first try is told that the
    /// name is taken. A 409 means that two writes of one name overlapped, not that either won.
    fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, code, .. } => {
                matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..=504)
                    || code == "RequestTimeout"
            }
            Self::Broken { .. } => true,
            Self::Silent { .. } | Self::Excessive { .. } => false,
        }
    }
}

fn explain(code: &str) -> String {
    let meaning = match code {
        "" => return String::new(),
        "NoSuchBucket" => ": the bucket does not exist, so create it",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "ExpiredToken" => {
            ": the credentials are wrong"
        }
        "AccessDenied" => ": the credentials must allow put, get, list and delete",
        "PermanentRedirect" | "AuthorizationHeaderMalformed" => {
            ": set AWS_REGION to the region of the bucket"
        }
        _ => "",
    };
    format!(" ({code}{meaning})")
}

fn error_code(body: &[u8]) -> Option<String> {
    let (code, _) = str::from_utf8(body).ok()?.split_once("<Code>")?.1.split_once("</Code>")?;
    let is_word = code.len() <= MAX_CODE && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_word.then(|| code.to_owned())
}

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
        self.exchange(request).await.map_err(|fault| {
            // `object_store` retries the first of these kinds, and never the second.
            let kind =
                if fault.is_transient() { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
            HttpError::new(kind, fault)
        })
    }
}

impl Transport {
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let host = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let silent = || Fault::Silent { host: host.clone() };
        let broken = |error: reqwest::Error| {
            // The outer errors quote the URL, which for web identity holds the token.
            let error = error.without_url();
            let root = iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            let reason = root.last().map(ToString::to_string).unwrap_or_default();
            Fault::Broken { host: host.clone(), reason }
        };

        let started = Instant::now();
        let moved = Arc::new(Mutex::new(started));
        let request = request.map(|body| {
            reqwest::Body::wrap(Upload { body, part: Bytes::new(), moved: moved.clone() })
        });
        let mut answer = pin!(self.0.execute(request.try_into().map_err(broken)?));
        let deadline = || {
            let moved = *lock(&moved);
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
        }
        let status = answer.status();
        if !status.is_success() {
            let code = error_code(&body).unwrap_or_default();
            return Err(Fault::Refused { host, status, code });
        }
        Ok(http::Response::from(answer).map(|_| body.into()))
    }
}

/// A request's body that notes when the connection last took some of it.
struct Upload {
    body: HttpRequestBody,
    /// What is left of the last part that `body` gave.
    part: Bytes,
    moved: Arc<Mutex<Instant>>,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        *lock(&self.moved) = Instant::now();
        while self.part.is_empty() {
            // The body is in memory, so it cannot fail.
            let Some(Ok(frame)) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
                return Poll::Ready(None);
            };
            self.part = frame.into_data().unwrap_or_default();
        }
        let length = self.part.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.part.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.part.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.body.size_hint().lower() + self.part.len() as u64)
    }
}
