//! Streams pass through the proxy as they come, whether or not it ends their TLS.

use super::{exec, had_token, start, with_network};

const HOSTS: [&str; 2] = ["api.test", "other.test"];

#[test]
fn an_event_arrives_before_the_next_is_sent() {
    with_network(|_, _, daemon| {
        let session = start(daemon, "--secret TOKEN@api.test");
        for url in [
            "--http1.1 https://api.test",
            "--http2 https://api.test",
            "https://other.test",
            "http://other.test",
        ] {
            let reader = exec(daemon, &session, &format!("curl -sSN {url}/events")).spawn();
            reader.until_stdout("data: first\n\n");
            exec(daemon, &session, "curl -sSf https://api.test/release").output().succeeds();
            reader.finish().prints("data: first\n\ndata: second\n\n");
        }
    });
}

#[test]
fn a_websocket_gets_the_value_and_its_echo_is_masked() {
    with_network(|_, network, daemon| {
        let session = start(daemon, "--secret TOKEN@api.test");
        for (host, is_bound) in HOSTS.into_iter().zip([true, false]) {
            let script = format!(
                r#"node -e 'const socket = new WebSocket("wss://{host}/", {{ headers: {{ authorization: process.env.TOKEN }} }});
                socket.onerror = (event) => console.log(event.error, event.message);
                socket.onopen = () => socket.send("hello");
                socket.onmessage = ({{ data }}) => {{ console.log(data.slice(0, 17)); process.exit() }}'"#
            );
            exec(daemon, &session, &script).output().prints("agentd-placeholde\n");
            assert_eq!(had_token(network), [is_bound]);
        }
    });
}

#[test]
fn a_large_body_passes_in_both_directions_and_keeps_its_length() {
    const SIZE: usize = 16 << 20;
    with_network(|_, _, daemon| {
        let session = start(daemon, "--secret TOKEN@api.test");
        for (host, version) in
            HOSTS.iter().flat_map(|host| [(host, "--http1.1"), (host, "--http2")])
        {
            let script = format!(
                "curl -sSf {version} -D ~/head https://{host}/zeros/{SIZE} | curl -sSf {version} -T - https://{host}/count
                 grep -ci 'content-length: {SIZE}' ~/head"
            );
            exec(daemon, &session, &script).output().prints(format!("{SIZE}\n1\n"));
        }
    });
}

#[test]
fn garbage_is_refused_and_the_proxy_goes_on() {
    let program = r#"
import os, random, socket, urllib.parse
url = urllib.parse.urlparse(os.environ['http_proxy'])
random.seed(17)
samples = [b'CONNECT api.test:443 HTTP/1.1\r\n\r\n\x16\x03\x01\x00\x05hello',
           b'POST http://api.test/count HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n',
           b'GET http://api.test/echo?a HTTP/1.1\r\nAuthorization: Basic YTpi\r\nConnection: a, b\r\nCookie: a\r\nCookie: b\r\n\r\n']
for _ in range(600):
    request = bytearray(random.choice(samples))
    for _ in range(random.randint(1, 3)): request[random.randrange(len(request))] = random.randrange(256)
    with socket.create_connection((url.hostname, url.port)) as connection:
        try:
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096): pass
        except OSError: pass
for line in ['GET /', 'GET http://api.test@other.test/', 'CONNECT api.test', 'GET ftp://api.test/']:
    with socket.create_connection((url.hostname, url.port)) as connection:
        connection.sendall(f'{line} HTTP/1.1\r\n\r\n'.encode())
        print(connection.recv(4096).split()[1].decode())
"#;
    with_network(|world, _, daemon| {
        let session =
            start(daemon, "--allow-host api.test --secret TOKEN@api.test,http://api.test");
        world.write("garbage.py", program);
        let script = "python3 garbage.py; curl -sSf -d a https://api.test/count";
        exec(daemon, &session, script).output().prints("400\n400\n400\n400\n1\n");
    });
}
