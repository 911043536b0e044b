//! Serves the `agentd.v1` API: listeners, TLS, tokens, limits, the audit log and the metrics
//! endpoint. The caller supplies the gRPC services, and this crate does not know what they do.
//!
//! A [`Listener`] accepts a connection and completes the [`Tls`] handshake. Each call on the
//! connection then passes through the [`Middleware`], which checks it against the [`Tokens`] and the
//! limits, and records how it ends.
//!
//! This crate is a part of the `agentd` binary, and any of its items may change in any release.
//! Programs use `agentd-client`.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod abort;
mod accept;
mod access;
mod active_clients;
mod audit;
mod body;
mod call_limit;
mod connection;
mod first_message;
mod listener;
mod methods;
mod metrics_server;
mod middleware;
mod peer;
mod preauth;
mod reflection;
mod reload;
mod routes;
mod tls;
mod token_set;
mod tokens;
mod unix_socket;

pub use access::Access;
pub use active_clients::{ActiveClients, ClientGuard};
pub use audit::CountCall;
pub use listener::{ConnectionLimits, Listener, TcpSecurity};
pub use metrics_server::MetricsServer;
pub use middleware::{Middleware, MiddlewareConfig};
pub use routes::health_and_reflection;
pub use tls::{Tls, TlsConfig};
pub use token_set::TokenSource;
pub use tokens::{TokenConfig, Tokens};
