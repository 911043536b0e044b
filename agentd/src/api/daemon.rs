//! `DaemonService`.

use std::collections::BTreeSet;

use agentd_proto::v1::{self, daemon_service_server::DaemonService};
use tonic::Request;

use super::{Api, Reply};

#[tonic::async_trait]
impl DaemonService for Api {
    async fn get_daemon(&self, _: Request<v1::GetDaemonRequest>) -> Reply<v1::GetDaemonResponse> {
        let profiles = self.registry.host().profiles.all();
        let passed: BTreeSet<_> = profiles.flat_map(|profile| profile.passed_variables()).collect();
        Ok(v1::GetDaemonResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            addresses: self.addresses.to_vec(),
            store: self.store.to_string(),
            ambient_variables: passed.into_iter().cloned().collect(),
        }
        .into())
    }
}
