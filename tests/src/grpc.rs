//! Calls a daemon over gRPC without the project's own client.

use tonic::Request;
use tonic::transport::{Channel, Endpoint};

use crate::wait::DEADLINE;

/// Runs some calls from a test, which has no runtime of its own.
pub fn block_on<T>(calls: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let limited = async { tokio::time::timeout(DEADLINE, calls).await };
    runtime.expect("start a runtime").block_on(limited).expect("the calls end before the deadline")
}

/// A channel to `unix:PATH` or `HOST:PORT`, which connects on its first call.
pub fn channel(address: &str) -> Channel {
    let scheme = if address.starts_with("unix:") { "" } else { "http://" };
    Endpoint::from_shared(format!("{scheme}{address}")).expect("a valid address").connect_lazy()
}

/// A request with this token, or with none.
pub fn request<T>(message: T, token: Option<&str>) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(token) = token {
        let value = format!("Bearer {token}").parse().expect("a token is ASCII");
        request.metadata_mut().insert("authorization", value);
    }
    request
}
