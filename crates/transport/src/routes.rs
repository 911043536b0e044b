//! The standard gRPC services that every server offers beside the API.

use tonic::service::Routes;
use tonic_health::server::{HealthReporter, health_reporter};

use crate::reflection;

/// The longest health request. The limit is small because a health call needs no token.
const MAX_HEALTH_REQUEST_BYTES: usize = 1 << 10;

/// Returns the routes for health and reflection, to which the caller adds its own services, and the
/// handle that sets the health status.
pub fn health_and_reflection() -> (Routes, HealthReporter) {
    let (reporter, health) = health_reporter();
    let routes = Routes::new(health.max_decoding_message_size(MAX_HEALTH_REQUEST_BYTES))
        .add_service(reflection::v1())
        .add_service(reflection::v1alpha());
    (routes, reporter)
}
