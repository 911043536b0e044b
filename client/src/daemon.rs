//! The calls of `DaemonService`, other than the greeting.

use crate::{Client, Error, retry::Repeat, v1};

impl Client {
    /// Tries what a session needs on this daemon: a sandbox, the store and the default agent.
    pub async fn diagnose(
        &self,
        request: v1::DiagnoseRequest,
    ) -> Result<v1::DiagnoseResponse, Error> {
        let send = |request| async { self.daemons().diagnose(request).await };
        self.call(Repeat::Safely, request, send).await
    }

    /// Returns the daemon's metrics in the OpenMetrics text format, which Prometheus reads.
    pub async fn get_metrics(&self) -> Result<String, Error> {
        let send = |request| async move { self.daemons().get_metrics(request).await };
        Ok(self.call(Repeat::Safely, v1::GetMetricsRequest {}, send).await?.text)
    }
}
