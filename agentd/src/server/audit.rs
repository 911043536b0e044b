//! Counts each call when it ends, and logs it if it could change something or was refused.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use agentd_types::{ErrorCode, Result, SessionRef};
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use prost::Message;
use tonic::{Status, body::Body};
use tonic_types::StatusExt;

use super::{
    connection::Peer,
    methods::Method,
    tap::{FirstMessage, tap},
};
use crate::{api::Access, metrics};

/// The methods whose reply has, as its first field, the session that they made.
const MAKERS: [&str; 2] = ["CreateSession", "ForkSession"];

/// A call under way. It is reported when dropped, which covers a caller who leaves.
pub struct Call {
    method: Method,
    status: Option<String>,
    audit: Option<Audit>,
}

struct Audit {
    token: &'static str,
    peer: String,
    began: Instant,
    session: Arc<OnceLock<SessionRef>>,
    made: Option<SessionRef>,
}

impl Call {
    pub fn begin(
        method: Method,
        bearer: &Result<Access>,
        peer: &Peer,
        request: Request<Body>,
    ) -> (Self, Request<Body>) {
        if method.only_reads && bearer.is_ok() {
            return (Self { method, status: None, audit: None }, request);
        }
        let token = match bearer {
            Ok(Access::Full) => "main",
            Ok(Access::ReadOnly) => "read-only",
            Err(failure)
                if matches!(failure.code, ErrorCode::AuthRequired | ErrorCode::TlsRequired) =>
            {
                "none"
            }
            Err(failure) if failure.code == ErrorCode::AuthExpired => "expired",
            Err(_) => "wrong",
        };
        let (session, peer) = (Arc::new(OnceLock::new()), peer.name.clone());
        let (named, mut first) = (Arc::clone(&session), FirstMessage::default());
        let request = request.map(|body| {
            tap(body, move |frame| {
                if let Some(reference) = first.add(frame).and_then(reference_in) {
                    named.set(reference).ok();
                }
            })
        });
        let audit = Some(Audit { token, peer, began: Instant::now(), session, made: None });
        (Self { method, status: None, audit }, request)
    }

    /// Lasts until the response's status, which for a stream comes after its last message.
    pub fn end_with(mut self, response: Response<Body>) -> Response<Body> {
        self.status = status_in(response.headers());
        if self.status.is_some() {
            return response;
        }
        let mut first = MAKERS.contains(&self.method.name).then(FirstMessage::default);
        let mut open = Some(self);
        response.map(|body| {
            tap(body, move |frame| {
                if let Some(trailers) = frame.trailers_ref() {
                    if let Some(mut call) = open.take() {
                        call.status = status_in(trailers);
                    }
                } else if let Some(reply) = first.as_mut().and_then(|first| first.add(frame))
                    && let Some(Call { audit: Some(audit), .. }) = &mut open
                {
                    audit.made = field_one(reply).and_then(reference_in);
                }
            })
        })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (method, status) = (self.method.name, self.status.as_deref().unwrap_or("CANCELLED"));
        metrics::rpc(method, status);
        let Some(Audit { token, peer, began, session, made }) = &self.audit else { return };
        let session = session.get().or(made.as_ref());
        tracing::info!(
            session = session.map(SessionRef::as_str),
            method,
            new_session = made.as_ref().filter(|it| Some(*it) != session).map(SessionRef::as_str),
            token,
            peer,
            status,
            duration_ms = began.elapsed().as_micros() as f64 / 1e3,
            "audit"
        );
    }
}

/// The daemon's code for the error if it has one, and otherwise gRPC's.
fn status_in(headers: &HeaderMap) -> Option<String> {
    let status = Status::from_header_map(headers)?;
    let own =
        status.get_details_error_info().and_then(|info| info.reason.parse::<ErrorCode>().ok());
    Some(own.map_or_else(|| screaming(&format!("{:?}", status.code())), |code| code.to_string()))
}

/// `NotFound` becomes `NOT_FOUND`.
fn screaming(name: &str) -> String {
    let mut words = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.push(c.to_ascii_uppercase());
    }
    words
}

/// Decodes as the handler will, so the two agree even if the field comes late, or twice.
fn field_one(message: Bytes) -> Option<Bytes> {
    #[derive(Message)]
    struct Any {
        #[prost(bytes = "bytes", tag = "1")]
        first: Bytes,
    }
    Some(Any::decode(message).ok()?.first)
}

/// Nothing but a well-formed reference is ever taken from a message.
fn reference_in(message: Bytes) -> Option<SessionRef> {
    str::from_utf8(&field_one(message)?).ok()?.parse().ok()
}
