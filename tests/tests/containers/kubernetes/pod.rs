//! A pod that Podman runs, as a kubelet and a control plane would see it.

use std::thread;

use agentd_client::{Client, Error, Token};
use agentd_tests::{Output, eventually, grpc};
use serde_json::Value;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::cluster::{Cluster, TOKEN};

/// Dropping it deletes the pod and its volumes, and shows its log if the test is failing.
pub struct Pod<'c> {
    cluster: &'c Cluster<'c>,
    name: String,
    port: u16,
}

impl<'c> Pod<'c> {
    pub fn play(cluster: &'c Cluster, manifest: &Value, port: u16, health_port: u16) -> Self {
        let name = manifest["metadata"]["name"].as_str().expect("the pod has a name").to_owned();
        let pod = Self { cluster, name, port };
        cluster.podman("kube play -").output_from(manifest.to_string().as_bytes()).succeeds();
        // Podman ignores gRPC probes, so this makes the kubelet's call: no TLS and no token.
        eventually("the probe succeeds", || {
            let reply = grpc::block_on(async {
                let mut health =
                    HealthClient::new(grpc::channel(&format!("127.0.0.1:{health_port}")));
                health.check(HealthCheckRequest::default()).await
            });
            reply.is_ok_and(|reply| reply.get_ref().status() == ServingStatus::Serving)
        });
        pod
    }

    /// Calls its daemon over TLS, with the token of the secret.
    #[track_caller]
    pub fn call<T>(&self, calls: impl AsyncFnOnce(Client) -> Result<T, Error>) -> T {
        let address = format!("https://127.0.0.1:{}", self.port).parse().expect("an address");
        let client = Client::builder(address, Token::new(TOKEN).expect("a token"));
        let client = client.tls_ca(self.cluster.world.workspace.join("tls.crt"));
        grpc::block_on(async { calls(client.connect().await?).await }).expect("the calls succeed")
    }

    /// Runs a script in its container, unconfined.
    pub fn shell(&self, script: &str) -> Output {
        self.cluster.podman("exec").arg(self.container()).words("sh -ec").arg(script).output()
    }

    /// Kills the daemon from inside, as a lack of memory would. Podman does not restart a container
    /// that it killed itself.
    pub fn crash(&self) {
        let pid = self.call(async |client| Ok(client.daemon().pid));
        // The shell may die with the container.
        self.shell(&format!("kill -KILL {pid}"));
    }

    /// Waits until the daemon has ended with status 0.
    #[track_caller]
    pub fn until_succeeded(&self) {
        self.cluster.podman("wait").arg(self.container()).output().prints("0\n");
    }

    fn container(&self) -> String {
        format!("{}-sandbox", self.name)
    }
}

impl Drop for Pod<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.cluster.podman("logs").arg(self.container()).output();
            eprintln!("=== pod {}\n{}", self.name, String::from_utf8_lossy(&log.stderr));
        }
        self.cluster.podman("pod rm --force --time 0").arg(&self.name).output();
    }
}
