//! Failures as gRPC statuses.

use std::collections::HashMap;

use agentd_proto::ERROR_DOMAIN;
use tonic::{Code as Grpc, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::failure::{Code, Failure};

/// A status travels in a header, which clients limit to a few kilobytes.
const MAX_TEXT_BYTES: usize = 1000;

impl From<Failure> for Status {
    fn from(Failure { code, mut message, mut fix }: Failure) -> Self {
        let grpc = match code {
            Code::AuthExpired | Code::AuthRequired | Code::InvalidApiKey => Grpc::Unauthenticated,
            Code::InvalidArgument => Grpc::InvalidArgument,
            Code::AgentNotFound
            | Code::BranchNotFound
            | Code::ExecNotFound
            | Code::FileNotFound
            | Code::SessionNotFound
            | Code::CheckpointNotFound => Grpc::NotFound,
            Code::FileExists | Code::SessionExists => Grpc::AlreadyExists,
            Code::OutsideWorkspace | Code::PermissionDenied => Grpc::PermissionDenied,
            Code::LimitExceeded => Grpc::ResourceExhausted,
            Code::DaemonExiting | Code::StoreUnavailable => Grpc::Unavailable,
            Code::CheckpointCorrupt => Grpc::DataLoss,
            Code::Internal => Grpc::Internal,
            _ => Grpc::FailedPrecondition,
        };
        for text in [&mut message, &mut fix] {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
        let metadata = HashMap::from([
            ("fix".into(), fix),
            ("retryable".into(), code.is_retryable().to_string()),
        ]);
        let details = ErrorDetails::with_error_info(code.to_string(), ERROR_DOMAIN, metadata);
        Self::with_error_details(grpc, message, details)
    }
}
