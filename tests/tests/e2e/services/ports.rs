//! `session ports` and `session forward`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use agentd_tests::{Process, Signal, eventually};
use serde_json::{Value, json};

use crate::exec::Fixture;

/// A server that sends a greeting, reads its input to the end, and only then sends the input back.
/// It keeps the port that it first chose.
const SERVER: &str = r#"
import os, socketserver

class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello")
        self.wfile.write(self.rfile.read())

class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 64

server = Server(("127.0.0.1", int(open("port").read()) if os.path.exists("port") else 0), Echo)
open("port", "w").write(str(server.server_address[1]))
server.serve_forever()
"#;
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts the server as a service, and returns its port once that is listed.
fn serve(fixture: &Fixture) -> u64 {
    assert_eq!(fixture.session.call("ports"), json!([]));
    fixture.world.write("server.py", SERVER);
    let service = fixture.exec("--background --json -- python3 server.py").output().json();
    let mut ports = Value::Null;
    eventually("a port is listed", || {
        ports = fixture.session.call("ports");
        ports != json!([])
    });
    let port = ports[0]["port"].as_u64().unwrap();
    let wanted = json!({ "port": port, "address": "127.0.0.1", "pid": service["pid"], "program": "python3" });
    assert_eq!(ports, json!([wanted]));
    port
}

fn forward(fixture: &Fixture, port: u64) -> (Process, String) {
    let forward = fixture.session.command(&format!("forward 0:{port}")).spawn();
    let address = forward.until_stdout("\n").trim_end().to_owned();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    (forward, address)
}

fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    socket
}

fn connect_and_read_greeting(address: &str) -> TcpStream {
    let mut socket = connect(address);
    let mut greeting = [0; 5];
    socket.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hello");
    socket
}

fn assert_echoes(mut socket: TcpStream, seed: u8) {
    let mut sent = vec![0; 300_000];
    let mut received = Vec::new();
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut sent);
    socket.write_all(&sent).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_end(&mut received).unwrap();
    assert!(received == sent, "{} bytes came back", received.len());
}

#[test]
fn a_port_is_listed_and_forwarded_in_each_tier_and_across_a_wake() {
    let mut policies = vec!["--namespaces off", "--namespaces auto"];
    let tier = Fixture::new("").session.call("inspect")["confinement"]["tier"].clone();
    // The base tier has no loopback of its own to offer.
    policies.extend((tier == "namespace").then_some("--namespaces on --network off"));
    for policy in policies {
        let fixture = Fixture::new(policy);
        let port = serve(&fixture);
        let (forward, address) = forward(&fixture, port);
        let open_at_once: Vec<_> = (0..12).map(|_| connect_and_read_greeting(&address)).collect();
        thread::scope(|scope| {
            for (seed, socket) in (0..).zip(open_at_once) {
                scope.spawn(move || assert_echoes(socket, seed));
            }
        });

        fixture.session.call("hibernate --force");
        assert_eq!(fixture.session.call("ports"), json!([]));
        assert_echoes(connect_and_read_greeting(&address), 0);
        forward.signal(Signal::SIGINT);
        assert_eq!(forward.finish().exits(130).stderr, b"", "{policy}");
    }
}

#[test]
fn only_a_port_of_the_session_is_forwarded() {
    let fixture = Fixture::new("--namespaces off");
    let outsider = TcpListener::bind("127.0.0.1:0").unwrap();
    outsider.set_nonblocking(true).unwrap();
    let taken = outsider.local_addr().unwrap().port();
    let (_forward, allowed) = forward(&fixture, serve(&fixture));
    assert_echoes(connect_and_read_greeting(&allowed), 0);

    let (forward, address) = forward(&fixture, taken.into());
    // The second port is refused after the first has been reported.
    for _ in 0..2 {
        assert_eq!(connect(&address).read(&mut [0]).unwrap(), 0);
    }
    assert!(outsider.accept().is_err(), "the connection left the session");
    forward.signal(Signal::SIGINT);
    forward.finish().mentions("PORT_NOT_LISTENING");

    let same_port = fixture.session.command(&format!("forward {taken}")).output();
    same_port.is_refused(1).mentions("cannot listen");
}
