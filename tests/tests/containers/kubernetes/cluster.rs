//! Adapts the manifests to Podman and to this test. docs/internals/deployment-tests.md lists each
//! change.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, process};

use agentd_tests::{Engine, Invocation, World, repository};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::pod::Pod;

pub const TOKEN: &str = "the-token-in-the-secret";
const ENVIRONMENT: &str = "agentd-environment";

/// What the pods share: the agent's image and the secrets. Dropping it removes them.
pub struct Cluster<'w> {
    pub world: &'w World,
    /// The prefix of every name. Podman has no namespaces, and other tests use it too.
    prefix: String,
}

impl<'w> Cluster<'w> {
    pub fn new(world: &'w World) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let prefix = format!("kube-{}-{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let cluster = Self { world, prefix };

        // An agent's image that has no daemon, and whose user is root.
        let recipe = "USER 0\nRUN rm /usr/local/bin/agentd /usr/local/bin/sandbox-exec";
        world.write("image/Containerfile", format!("FROM {}\n{recipe}\n", Engine::Podman.image()));
        let build = cluster.podman("build --network=host --tag").arg(cluster.agent_image());
        build.arg("image").output().succeeds();

        world.shell(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=sandbox \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout tls.key -out tls.crt",
        );
        for text in manifest("secrets.yaml").split("\n---\n") {
            let mut secret: Value = serde_norway::from_str(text).expect("a secret is YAML");
            let data = secret["stringData"].take();
            match secret["metadata"]["name"].as_str().expect("a secret has a name") {
                ENVIRONMENT => cluster.add_variables(data),
                name => cluster.add_files(name, &data),
            }
        }
        cluster
    }

    /// Creates a pod from `deploy/pod.yaml`, and waits until it is ready.
    pub fn play(&self, name: &str) -> Pod<'_> {
        let listeners =
            [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("find a free port"));
        let [port, health_port] =
            listeners.map(|listener| listener.local_addr().expect("read the port").port());
        let name = format!("{}-{name}", self.prefix);
        let mut text = manifest("pod.yaml");
        for (old, new) in [
            ("sandbox-1", name.clone()),
            ("registry.example.com/agentd:0.1.0", Engine::Podman.image().into()),
            ("registry.example.com/your-agent:1", self.agent_image()),
            ("s3://your-bucket/sessions", self.world.minio().location()),
            ("0.0.0.0:7000", format!("127.0.0.1:{port}")),
            ("0.0.0.0:7001", format!("127.0.0.1:{health_port}")),
            (ENVIRONMENT, self.environment()),
        ] {
            assert!(text.contains(old), "deploy/pod.yaml has no {old}");
            text = text.replace(old, &new);
        }
        let mut pod: Value = serde_norway::from_str(&text).expect("the pod is YAML");
        let spec = &mut pod["spec"];
        spec["hostNetwork"] = true.into();
        spec["containers"][0]["ports"].take();
        for volume in list(&mut spec["volumes"]) {
            if let Some(name) = volume["secret"].take()["secretName"].as_str() {
                volume["hostPath"] = json!({"path": self.files_of(name)});
            }
        }
        let settings = self.world.home.join(".pi/agent");
        list(&mut spec["volumes"]).push(json!({"name": "pi", "hostPath": {"path": settings}}));
        let mount = json!({"name": "pi", "mountPath": "/home/agent/.pi/agent", "readOnly": true});
        list(&mut spec["containers"][0]["volumeMounts"]).push(mount);
        // Podman shares an emptyDir between all pods that give it the same name.
        for path in ["/volumes", "/initContainers/0/volumeMounts", "/containers/0/volumeMounts"] {
            for volume in list(spec.pointer_mut(path).expect("the pod has volumes")) {
                volume["name"] =
                    format!("{name}-{}", volume["name"].as_str().expect("a name")).into();
            }
        }
        Pod::play(self, &pod, port, health_port)
    }

    pub fn podman(&self, words: &str) -> Invocation {
        Engine::Podman.command(self.world, words)
    }

    fn agent_image(&self) -> String {
        format!("localhost/{}-agent:1", self.prefix)
    }

    fn environment(&self) -> String {
        format!("{}-{ENVIRONMENT}", self.prefix)
    }

    fn files_of(&self, secret: &str) -> PathBuf {
        self.world.workspace.join(secret)
    }

    /// Podman 4.3 takes variables only from a secret that is a bare map of base64 values.
    fn add_variables(&self, mut data: Value) {
        for (variable, value) in self.world.minio().variables() {
            data[variable] = value.into();
        }
        for value in data.as_object_mut().expect("a map").values_mut() {
            *value = BASE64_STANDARD.encode(value.as_str().expect("text")).into();
        }
        let create = self.podman("secret create").arg(self.environment()).arg("-");
        create.output_from(data.to_string().as_bytes()).succeeds();
    }

    /// Podman 4.3 mounts a secret without decoding it, so this lays one out as a kubelet does.
    fn add_files(&self, secret: &str, data: &Value) {
        let directory = self.files_of(secret);
        for key in data.as_object().expect("a map").keys() {
            let value = if key == "token" { TOKEN.into() } else { self.world.read(key) };
            self.world.write(directory.join("..1").join(key), value);
            symlink(format!("..data/{key}"), directory.join(key)).expect("link a key");
        }
        symlink("..1", directory.join("..data")).expect("link the version");
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.podman("secret rm").arg(self.environment()).output();
        self.podman("rmi --no-prune").arg(self.agent_image()).output();
    }
}

fn manifest(name: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(name)).expect("read a manifest")
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().expect("a list")
}
