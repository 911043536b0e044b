//! The standard gRPC health check, which needs no token.

use std::time::Duration;

use tokio::time::timeout;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{Address, Error, error::FailureStage, tls::TlsFiles, transport};

/// How long a daemon has to answer.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) async fn check(address: &Address, tls: TlsFiles) -> Result<(), Error> {
    let mut client = HealthClient::new(transport::channel(address, tls));
    let cause = match timeout(HEALTH_TIMEOUT, client.check(HealthCheckRequest::default())).await {
        Ok(Ok(reply)) if reply.get_ref().status() == ServingStatus::Serving => return Ok(()),
        Ok(Ok(_)) => "it is not serving",
        Ok(Err(status)) => return Err(Error::from_status(address, &status)),
        Err(_) => "it does not answer",
    };
    Err(Error::unreachable(address, FailureStage::ConnectionLost, cause))
}
