//! The standard gRPC health check, which needs no token.

use std::time::Duration;

use tokio::time::timeout;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{Address, Error, error::Origin, transport};

/// How long a daemon gets to answer.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(4);

impl Address {
    /// Checks that a daemon serves here. The daemon does not count this as activity.
    pub async fn check_health(&self) -> Result<(), Error> {
        let mut client = HealthClient::new(transport::channel(self));
        let cause = match timeout(HEALTH_TIMEOUT, client.check(HealthCheckRequest::default())).await
        {
            Ok(Ok(reply)) if reply.get_ref().status() == ServingStatus::Serving => return Ok(()),
            Ok(Ok(_)) => "it is not serving",
            Ok(Err(status)) => return Err(Error::from_status(self, &status)),
            Err(_) => "it does not answer",
        };
        Err(Error::unreachable(self, Origin::Dropped, cause))
    }
}
