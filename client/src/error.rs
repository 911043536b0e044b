//! The one error type, and how a gRPC status becomes one.

use std::{error::Error as StdError, fmt::Display, iter};

use agentd_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{Address, transport::DialError};

/// Why a call failed, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Error {
    code: String,
    message: String,
    fix: String,
    retryable: bool,
    pub(crate) origin: Origin,
}

/// How far a failed request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The daemon, or this library, refused it.
    Refused,
    /// No connection could be made, so nothing was sent.
    NotConnected,
    /// The connection broke. The daemon may have acted on the request.
    Dropped,
    /// A server answered without one of agentd's codes.
    Foreign,
}

impl Error {
    /// An error that is not retryable.
    pub fn new(
        code: impl Into<String>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        let (code, message, fix) = (code.into(), message.into(), fix.into());
        Self { code, message, fix, retryable: false, origin: Origin::Refused }
    }

    /// A stable code such as `SESSION_NOT_FOUND`. The client adds `DAEMON_UNREACHABLE`,
    /// `NOT_AGENTD` and `TLS_FAILED` to the daemon's own.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// What failed, and why.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.fix
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    pub(crate) fn is_transport(&self) -> bool {
        matches!(self.origin, Origin::NotConnected | Origin::Dropped)
    }

    pub(crate) fn unreachable(address: &Address, origin: Origin, cause: impl Display) -> Self {
        let error = Self::new(
            "DAEMON_UNREACHABLE",
            format!("cannot reach the daemon at {address}: {cause}"),
            "Check the address, and that `agentd serve` is running there.",
        );
        Self { retryable: true, origin, ..error }
    }

    pub(crate) fn not_agentd(address: &Address, cause: impl Display) -> Self {
        Self::new(
            "NOT_AGENTD",
            format!("the server at {address} does not answer as agentd: {cause}"),
            "Use the address that `agentd serve` listens on.",
        )
    }

    pub(crate) fn from_status(address: &Address, status: &Status) -> Self {
        let info = status.get_details_error_info().filter(|info| info.domain == ERROR_DOMAIN);
        if let Some(mut info) = info {
            let retryable = info.metadata.get("retryable").is_some_and(|value| value == "true");
            let fix = info.metadata.remove("fix").unwrap_or_default();
            return Self { retryable, ..Self::new(info.reason, status.message(), fix) };
        }
        let causes = || iter::successors(status.source(), |&cause| cause.source());
        if let Some(cause) = causes().find_map(|cause| cause.downcast_ref::<DialError>()) {
            return cause.0.clone();
        }
        if let Some(cause) = causes().last() {
            return Self::unreachable(address, Origin::Dropped, cause);
        }
        let (code, fix) = match status.code() {
            // What a proxy says when it loses the daemon.
            Code::Unavailable | Code::Cancelled | Code::Unknown => {
                return Self::unreachable(address, Origin::Dropped, status.message());
            }
            Code::OutOfRange | Code::ResourceExhausted => ("LIMIT_EXCEEDED", "Send less at once."),
            Code::Unimplemented => ("UNIMPLEMENTED", "Use a daemon as new as this client."),
            _ => ("INTERNAL", "See the log of the daemon, and of any proxy in front of it."),
        };
        let message = match status.message() {
            "" => status.code().description(),
            message => message,
        };
        Self { origin: Origin::Foreign, ..Self::new(code, message, fix) }
    }
}
