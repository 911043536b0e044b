//! The limits of the proxy behind `--allow-host`. The only host is a port that the test holds.

use std::net::TcpListener;

use super::fixture::Fixture;

/// Prints the status of each answer. The port is not allowed, so a request that is read gets 403.
const CLIENT: &str = r#"
import os, resource, socket, sys, urllib.parse
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
url = urllib.parse.urlparse(os.environ['http_proxy'])
connect = lambda: socket.create_connection((url.hostname, url.port))
start = f'CONNECT 127.0.0.1:{sys.argv[1]} HTTP/1.1\r\n'
def answer(headers='', connection=None):
    with connection or connect() as connection:
        connection.sendall((start + headers + '\r\n').encode()[:65536])
        return connection.recv(4096).decode()
status = lambda *request: answer(*request).split()[1]
held = [connect() for _ in range(1024)]
print(connect().recv(4096).split()[1].decode(), *{status('', it) for it in held})
while status() != '403': pass
padding = lambda size: 'A: ' + 'x' * (size - len(start) - 7) + '\r\n'
print(status(padding(65537)), status(padding(65536)))
print(status('A: b\r\n' * 257), status('A: b\r\n' * 256))
"#;

#[test]
fn the_proxy_refuses_a_connection_or_a_request_past_its_limits() {
    let fixture = Fixture::new();
    let held = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [allowed, other] = held.each_ref().map(|listener| listener.local_addr().unwrap());
    let run = fixture.agentd(&format!("run -p --allow-host {allowed} -- python3 -c"));
    let output = run.arg(CLIENT).arg(other.port().to_string()).output();
    output.prints("503 403\n431 403\n431 403\n");
    fixture.finish();
}
