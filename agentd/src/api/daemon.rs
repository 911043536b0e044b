//! `DaemonService`.

use std::collections::BTreeSet;

use agentd_proto::v1::{self, daemon_service_server::DaemonService};
use tonic::Request;

use super::{Api, Reply, inbound, outbound};
use crate::{
    detached::detached,
    metrics::{self, SessionSample as Held},
    session::{Check, Diagnosis, Registry, diagnose},
};

/// The metrics as of now. It reads no store, and no session notices.
pub fn metrics_text(registry: &Registry) -> String {
    let held = registry.held().into_iter();
    let held = held.map(|it| Held { state: it.summary.state, unsaved_since: it.unsaved_since });
    metrics::render(&held.collect::<Vec<_>>())
}

#[tonic::async_trait]
impl DaemonService for Api {
    async fn get_daemon(&self, _: Request<v1::GetDaemonRequest>) -> Reply<v1::GetDaemonResponse> {
        let settings = &self.registry.host().settings;
        let profiles = self.registry.host().profiles.all();
        let passed: BTreeSet<_> = profiles.flat_map(|profile| profile.passed_variables()).collect();
        Ok(v1::GetDaemonResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            addresses: self.addresses.to_vec(),
            store: self.store.to_string(),
            encrypted: settings.is_encrypted,
            metrics_address: settings.metrics_address.clone().unwrap_or_default(),
            sandbox_settings: Some(outbound::sandbox_settings(self.registry.host())),
            ambient_variables: passed.into_iter().cloned().collect(),
        }
        .into())
    }

    async fn get_metrics(
        &self,
        _: Request<v1::GetMetricsRequest>,
    ) -> Reply<v1::GetMetricsResponse> {
        Ok(v1::GetMetricsResponse { text: metrics_text(&self.registry) }.into())
    }

    async fn diagnose(&self, request: Request<v1::DiagnoseRequest>) -> Reply<v1::DiagnoseResponse> {
        let request = request.into_inner();
        let policy = inbound::policy(request.policy.unwrap_or_default())?;
        let variables = inbound::variables(Default::default(), request.ambient_variables)?;
        // A caller who leaves must not leave the trial's directories behind.
        let host = self.registry.host().clone();
        let Diagnosis { confinement, checks } =
            detached(async move { Ok(diagnose(&host, policy, variables).await) }).await?;
        let checks = checks.into_iter().map(|Check { name, required, outcome }| v1::Check {
            name: name.to_owned(),
            required,
            detail: outcome.clone().unwrap_or_default(),
            failure: outcome.err().map(super::outbound::failure),
        });
        let confinement = confinement.map(outbound::report);
        Ok(v1::DiagnoseResponse { confinement, checks: checks.collect() }.into())
    }
}
