//! The standard gRPC health check, which needs no token.

use std::time::Duration;

use tokio::time::timeout;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{ClientBuilder, Error, error::Origin, transport};

/// How long a daemon gets to answer.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(4);

impl ClientBuilder {
    /// Checks that a daemon serves at the address. The token is not sent, and the daemon does not
    /// count this as activity.
    pub async fn check_health(self) -> Result<(), Error> {
        let Self { address, tls, .. } = self;
        let mut client = HealthClient::new(transport::channel(&address, tls));
        let cause = match timeout(HEALTH_TIMEOUT, client.check(HealthCheckRequest::default())).await
        {
            Ok(Ok(reply)) if reply.get_ref().status() == ServingStatus::Serving => return Ok(()),
            Ok(Ok(_)) => "it is not serving",
            Ok(Err(status)) => return Err(Error::from_status(&address, &status)),
            Err(_) => "it does not answer",
        };
        Err(Error::unreachable(&address, Origin::Dropped, cause))
    }
}
