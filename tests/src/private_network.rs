//! A company's network: servers with certificates from a private CA, and the proxy that alone reaches them.

use std::path::PathBuf;

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::Value;

use crate::{Daemon, Invocation, Process, World};

const NAMES: [&str; 5] = ["api.test", "other.test", "model.test", "localhost", "127.0.0.1"];

/// Every name leads to the same server, which `private_network.js` describes. All of it is on loopback.
pub struct PrivateNetwork {
    /// The directory that it serves below `/files` and `/git`.
    pub directory: PathBuf,
    /// The server's port for TLS.
    pub tls_port: u16,
    /// Its port for plain HTTP.
    pub plain_port: u16,
    proxy_port: u16,
    _server: Process,
}

impl PrivateNetwork {
    /// The token that the server wants. It has characters that a URL must escape.
    pub const TOKEN: &str = "real+7f3a/91c2e4d";

    /// Starts the server and the proxy.
    pub fn start(world: &World) -> Self {
        let directory = world.directory("network");
        let key = || KeyPair::generate().expect("make a key");
        let (ca_key, server_key) = (key(), key());
        let mut ca = CertificateParams::default();
        ca.distinguished_name.push(DnType::CommonName, "A private CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca_certificate = ca.self_signed(&ca_key).expect("sign the CA");
        let server = CertificateParams::new(NAMES.map(String::from)).expect("the names are valid");
        let certificate =
            server.signed_by(&server_key, &Issuer::new(ca, ca_key)).expect("sign the certificate");
        for (name, label, der) in [
            ("ca.pem", "CERTIFICATE", ca_certificate.der().to_vec()),
            ("server.pem", "CERTIFICATE", certificate.der().to_vec()),
            ("server.key", "PRIVATE KEY", server_key.serialize_der()),
        ] {
            world.write(
                directory.join(name),
                format!(
                    "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
                    STANDARD.encode(der)
                ),
            );
        }
        world.write(directory.join("requests"), "");

        let node =
            world.program("node").dir(&directory).arg("-e").arg(include_str!("private_network.js"));
        let server =
            node.env("TOKEN", Self::TOKEN).env("MODEL", world.model.address().to_string()).spawn();
        let [tls_port, plain_port, proxy_port] =
            serde_json::from_str(&server.until_stdout("\n")).expect("it prints its ports");
        Self { directory, tls_port, plain_port, proxy_port, _server: server }
    }

    /// The file with the private CA.
    pub fn ca_file(&self) -> PathBuf {
        self.directory.join("ca.pem")
    }

    /// Gives a program the company's proxy, whose password is `proxy-password`.
    pub fn behind_proxy(&self, program: Invocation) -> Invocation {
        let url = format!("http://user:proxy-password@127.0.0.1:{}", self.proxy_port);
        program.env("HTTPS_PROXY", &url).env("http_proxy", &url)
    }

    /// Gives a program the company's proxy and its CA.
    pub fn inside(&self, program: Invocation) -> Invocation {
        self.behind_proxy(program)
            .env("SSL_CERT_FILE", self.ca_file())
            .env("NODE_EXTRA_CA_CERTS", self.ca_file())
            .env("GIT_SSL_CAINFO", self.ca_file())
    }

    /// Starts a daemon that is [inside](Self::inside) the network.
    pub fn daemon(&self, world: &World) -> Daemon {
        world.daemon_with(|serve| self.inside(serve))
    }

    /// Takes the requests that the server has had since the last call. Each has the `host`, the `url`, the
    /// HTTP `version`, the `headers`, and `hasToken` if the real token is anywhere in it.
    pub fn take_requests(&self) -> Vec<Value> {
        let file = self.directory.join("requests");
        let text = std::fs::read_to_string(&file).expect("read the requests");
        std::fs::write(file, "").expect("empty the file");
        text.lines().map(|line| serde_json::from_str(line).expect("each line is JSON")).collect()
    }
}
