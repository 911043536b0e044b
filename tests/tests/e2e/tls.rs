//! TLS, client certificates, and the port that serves only health.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use agentd_proto::v1::{GetDaemonRequest, daemon_service_client::DaemonServiceClient};
use agentd_tests::grpc::{block_on, channel, request};
use agentd_tests::{Daemon, Invocation, Signal, World};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

/// Makes two CAs, and from them a `NAME.crt` and `NAME.key` for each case.
const MAKE: &str = r#"
printf '[ca]\ndefault_ca=d\n[d]\ndatabase=index\nserial=serial\nnew_certs_dir=.\npolicy=p\n' >conf
printf 'default_md=sha256\nunique_subject=no\ncopy_extensions=copy\n[p]\ncommonName=supplied\n' >>conf
touch index; echo 01 >serial
new() { n=$1; shift; openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $n.key -subj /CN=$n "$@"; }
issue() {
    new $1 -addext subjectAltName=$3 -out $1.csr
    openssl ca -batch -config conf -cert $2.crt -keyfile $2.key -in $1.csr -out $1.crt \
        -startdate 20200101000000Z -enddate ${4:-2099}0101000000Z
}
new ca -x509 -out ca.crt; new other-ca -x509 -out other-ca.crt
issue server ca IP:127.0.0.1
issue client ca DNS:client.test
issue misnamed ca DNS:elsewhere.test
issue expired ca IP:127.0.0.1 2021
issue stranger other-ca IP:127.0.0.1
cp server.crt live.crt; cp server.key live.key
"#;

struct Certificates {
    directory: PathBuf,
}

impl Certificates {
    fn new(world: &World) -> Self {
        // Sessions may read a toolchain's directory, just as they may read `/etc`.
        let directory = world.home.join(".rustup/toolchains");
        fs::create_dir_all(&directory).expect("make a directory");
        world.program("sh").arg("-ec").arg(MAKE).dir(&directory).output().succeeds();
        Self { directory }
    }

    fn daemon(&self, world: &World, flags: &str) -> Daemon {
        let tls = "--tls-cert live.crt --tls-key live.key";
        world.daemon_with(|serve| serve.dir(&self.directory).words(tls).words(flags))
    }

    fn list(&self, daemon: &Daemon, flags: &str) -> Invocation {
        let list = daemon.agentd("session list --json").env("AGENTD_ADDR", &daemon.tcp_address);
        list.dir(&self.directory).words(flags)
    }

    /// Puts the certificate or key of `name` in place of the daemon's.
    fn install(&self, name: &str, parts: &[&str]) {
        for part in parts {
            let [from, to] =
                [name, "live"].map(|stem| self.directory.join(format!("{stem}.{part}")));
            fs::copy(from, to).expect("copy a certificate");
        }
    }
}

#[test]
fn a_session_runs_over_tls_and_cannot_read_the_key() {
    let world = World::new();
    let tls = Certificates::new(&world);
    let daemon = tls.daemon(&world, "");
    let _stalled = TcpStream::connect(daemon.tcp_address.strip_prefix("https://").unwrap());
    let run = daemon.agentd("run -p --addr").arg(&daemon.tcp_address);
    let run = run.env("AGENTD_TLS_CA", tls.directory.join("ca.crt"));
    run.clone().sh("seq 300000").output().prints(world.shell("seq 300000"));

    let script =
        format!("cd {}; grep -l PRIVATE live.key server.key; true", tls.directory.display());
    run.clone().sh(&script).output().prints("server.key\n");
    run.arg("--no-sandbox").sh(&script).output().prints("live.key\nserver.key\n");

    let trusting = tls.list(&daemon, "").env("SSL_CERT_FILE", tls.directory.join("ca.crt"));
    trusting.clone().output().succeeds();
    trusting.env("AGENTD_TOKEN", "wrong").output().is_refused_with(2, "INVALID_API_KEY");

    let peer = world.program("openssl").words("s_client -alpn h2 -verify_return_error -CAfile");
    let peer = peer
        .arg(tls.directory.join("ca.crt"))
        .arg(&daemon.tcp_address["https://".len()..])
        .output();
    assert!(peer.succeeds().text().contains("ALPN protocol: h2"), "{peer}");
}

#[test]
fn a_new_certificate_is_served_at_once_and_each_fault_is_named() {
    let world = World::new();
    let tls = Certificates::new(&world);
    let daemon = tls.daemon(&world, "");
    let list = tls.list(&daemon, "--tls-ca ca.crt");
    for (name, cause) in [
        ("stranger", "not signed by a trusted CA"),
        ("misnamed", "elsewhere.test"),
        ("expired", "has expired"),
        ("ca", "is a CA's"),
    ] {
        tls.install(name, &["crt", "key"]);
        list.clone().output().is_refused_with(1, "TLS_FAILED").mentions(cause);
    }
    tls.install("server", &["crt", "key"]);
    list.clone().output().succeeds();

    // Halfway through a renewal, the old pair still serves.
    tls.install("stranger", &["crt"]);
    list.output().succeeds();
    tls.install("stranger", &["key"]);
    tls.list(&daemon, "--tls-ca other-ca.crt").output().succeeds();
    daemon.end(Signal::SIGTERM).mentions("live.key is not the key of live.crt");
}

#[test]
fn a_client_certificate_must_be_present_current_and_from_the_ca() {
    let world = World::new();
    let tls = Certificates::new(&world);
    let daemon = tls.daemon(&world, "--tls-client-ca ca.crt");
    let list = tls.list(&daemon, "--tls-ca ca.crt");
    let showing = |cert: &str, key: &str| {
        list.clone().words(&format!("--tls-client-cert {cert}.crt --tls-client-key {key}.key"))
    };
    showing("client", "client").output().succeeds();
    showing("client", "client").env("AGENTD_TOKEN", "wrong").output().is_refused(2);
    for (call, code, cause) in [
        (list.clone(), "TLS_FAILED", "requires a client certificate"),
        (showing("stranger", "stranger"), "TLS_FAILED", "does not accept the client certificate"),
        (showing("expired", "expired"), "TLS_FAILED", "client certificate has expired"),
        (showing("client", "server"), "INVALID_ARGUMENT", "not the key of client.crt"),
        (showing("missing", "client"), "INVALID_ARGUMENT", "missing.crt"),
    ] {
        call.output().is_refused_with(1, code).mentions(cause);
    }
}

#[test]
fn plaintext_against_tls_and_the_reverse_are_named() {
    let world = World::new();
    let tls = Certificates::new(&world);
    let secure = tls.daemon(&world, "");
    let plain = world.daemon();
    let list = tls.list(&secure, "--addr").arg(secure.tcp_address.replace("https", "http"));
    list.output().is_refused_with(1, "TLS_REQUIRED").mentions("https://");
    let list = tls.list(&plain, "--tls-ca ca.crt");
    list.clone().output().is_refused_with(1, "INVALID_ARGUMENT").mentions("https://");
    let list = list.arg("--addr").arg(format!("https://{}", plain.tcp_address));
    list.output().is_refused_with(1, "TLS_FAILED").mentions("does not speak TLS");
}

#[test]
fn beyond_loopback_a_daemon_needs_sound_tls_settings_or_a_mesh() {
    let world = World::new();
    let tls = Certificates::new(&world);
    let own_network = world.program("unshare").words("--map-root-user --net");
    let serve = world.agentd("serve --listen 0.0.0.0:0 --exit-when-idle --idle-timeout 0s");
    let serve = |flags| serve.clone().dir(&tls.directory).words(flags).under(&own_network).output();
    for (flags, cause) in [
        ("", "--mesh-tls"),
        ("--mesh-tls --listen https://127.0.0.1:0", "no certificate"),
        ("--tls-cert server.crt", "--tls-key"),
        ("--mesh-tls --tls-client-ca ca.crt", "--tls-cert"),
        ("--tls-cert server.crt --tls-key client.key", "not the key of"),
        ("--tls-cert server.key --tls-key server.crt", "server.key holds no usable certificate"),
        ("--tls-cert server.crt --tls-key server.key --tls-ca ca.crt", "--tls-client-ca"),
    ] {
        serve(flags).is_refused(1).mentions(cause);
    }
    serve("--mesh-tls").succeeds().mentions(" 0.0.0.0:");
    serve("--tls-cert server.crt --tls-key server.key").succeeds().mentions("https://0.0.0.0:");
}

#[test]
fn the_health_port_serves_nothing_else_and_reports_the_exit() {
    let world = World::new();
    let tls = Certificates::new(&world);
    // No other test takes ports on this loopback address.
    let address = TcpListener::bind("127.0.7.4:0").unwrap().local_addr().unwrap().to_string();
    let daemon = tls.daemon(&world, &format!("--tls-client-ca ca.crt --health-listen {address}"));
    block_on(async {
        let call = request(GetDaemonRequest {}, Some(&daemon.token));
        let refused = DaemonServiceClient::new(channel(&address)).get_daemon(call).await;
        assert_eq!(refused.unwrap_err().code(), tonic::Code::Unimplemented);

        let mut health = HealthClient::new(channel(&address));
        let mut changes = health.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
        assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
        daemon.signal(Signal::SIGTERM);
        assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    });
}
