//! Why a request to S3 failed. A refusal is reduced to its status and code, because S3's error
//! bodies quote the credentials of the request.

use std::io::ErrorKind;

use http::StatusCode;

use super::transport::{MAX_ANSWER, SILENCE};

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
    pub fn is_transient(&self) -> bool {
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

pub fn error_code(body: &[u8]) -> Option<String> {
    let (code, _) = str::from_utf8(body).ok()?.split_once("<Code>")?.1.split_once("</Code>")?;
    let is_word = code.len() <= MAX_CODE && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_word.then(|| code.to_owned())
}
