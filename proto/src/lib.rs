//! The `agentd.v1` gRPC API: messages, clients and servers, generated from `agentd/v1/*.proto`.
//!
//! Messages gain fields and enums gain values from one release to the next. Build a message with
//! `..Default::default()`, and give every `match` a catch-all arm.

#![forbid(unsafe_code)]

/// Package `agentd.v1`.
#[allow(missing_docs, clippy::all)]
pub mod v1 {
    include!("generated/agentd.v1.rs");
}

/// The encoded `FileDescriptorSet` of the API, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!("generated/descriptors.bin");

/// The domain of the `google.rpc.ErrorInfo` that every failure carries.
pub const ERROR_DOMAIN: &str = agentd_types::ERROR_DOMAIN;

/// The largest gRPC message that either side accepts, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
