//! The daemon's metrics.

use crate::{Client, Error, retry::Repeat, v1};

impl Client {
    /// Returns the daemon's metrics in the OpenMetrics text format, which Prometheus reads.
    pub async fn get_metrics(&self) -> Result<String, Error> {
        let send = |request| async move { self.daemons().get_metrics(request).await };
        Ok(self.call(Repeat::Safely, v1::GetMetricsRequest {}, send).await?.text)
    }
}
