//! Tests the proxy with a stub resolver and loopback servers. No test connects to any other address.

use std::io::Read;
use std::sync::mpsc::{Receiver, sync_channel};

use super::public::is_public;
use super::*;

fn allow_list(entries: &[&str]) -> Result<AllowList, String> {
    AllowList::parse(&entries.iter().map(ToString::to_string).collect::<Vec<_>>())
}

/// Resolves every name to loopback, and panics on the one name that must never be looked up.
fn stub_resolver(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    assert_ne!(name, "secret.unlisted.test");
    Ok(vec![SocketAddr::from(([127, 0, 0, 1], port))])
}

fn start_proxy(entries: &[&str]) -> (SocketAddr, Receiver<RefusedConnection>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (sender, refusals) = sync_channel(8);
    let on_refused = move |refused| sender.send(refused).unwrap();
    serve_with_resolver(listener, allow_list(entries).unwrap(), stub_resolver, on_refused).unwrap();
    (address, refusals)
}

/// Starts a server that sends back all that it gets, and returns its port.
fn echo_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|client| drop(io::copy(&mut &client, &mut &client)))
    });
    port
}

fn exchange(proxy: SocketAddr, request: &str) -> String {
    let mut stream = TcpStream::connect(proxy).unwrap();
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn a_listed_name_cannot_resolve_to_a_private_address_unless_that_is_listed_too() {
    let port = echo_server();
    let request = format!("CONNECT API.example.test:{port} HTTP/1.1\r\n\r\nping");
    for entries in [&["*.example.test"][..], &["*.example.test", "127.0.0.1:1", "localhost"]] {
        let (strict, refusals) = start_proxy(entries);
        assert!(exchange(strict, &request).starts_with("HTTP/1.1 403"));
        let RefusedConnection { host, reason, .. } = refusals.recv().unwrap();
        assert!(host == "api.example.test" && reason.contains("127.0.0.1"), "{host}: {reason}");
    }
    let (open, _) = start_proxy(&["*.example.test", &format!("127.0.0.1:{port}")]);
    assert_eq!(exchange(open, &request), "HTTP/1.1 200 Connection established\r\n\r\nping");
}

#[test]
fn a_name_that_is_not_listed_is_not_even_resolved() {
    let (address, refusals) = start_proxy(&["example.test", "127.0.0.1"]);
    let reply = exchange(
        address,
        "GET http://secret.unlisted.test/ HTTP/1.1\r\nHost: example.test\r\n\r\n",
    );
    assert!(reply.starts_with("HTTP/1.1 403") && reply.contains("secret.unlisted.test port 80"));
    assert_eq!(refusals.recv().unwrap().host, "secret.unlisted.test");
}

#[test]
fn a_plain_request_reaches_only_the_host_in_its_url() {
    let port = echo_server();
    let (address, _) = start_proxy(&["localhost"]);
    let headers = "Host: other.test\r\nProxy-Authorization: x\r\nContent-Length: 2\r\n\r\nhi";
    assert_eq!(
        exchange(address, &format!("PUT http://localhost:{port}?q HTTP/1.1\r\n{headers}")),
        format!(
            "PUT /?q HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\nContent-Length: 2\r\n\r\nhi"
        )
    );
    for target in
        ["GET /", "GET http://localhost@other.test/", "CONNECT localhost", "CONNECT a\u{9b}b:1"]
    {
        assert!(
            exchange(address, &format!("{target} HTTP/1.1\r\n\r\n")).starts_with("HTTP/1.1 400"),
            "{target}"
        );
    }
}

#[test]
fn entries_match_by_whole_labels_and_port() {
    let hosts =
        allow_list(&["Exact.test.", "*.wild.test:443", "[::1]:8", "::ffff:127.0.0.2"]).unwrap();
    for (asked, is_listed) in [
        ("exact.test:1", true),
        ("sub.exact.test:1", false),
        ("a.b.wild.test.:443", true),
        ("a.wild.test:80", false),
        ("wild.test:443", false),
        ("notwild.test:443", false),
        ("[::1]:8", true),
        ("127.0.0.2:9", true),
        ("2130706434:9", false),
    ] {
        let (host, port) = NetworkHost::parse(asked).unwrap();
        assert_eq!(hosts.allows(&host, port.unwrap()), is_listed, "{asked}");
    }
    for entry in
        ["", "*", "*.", "a.*.test", "https://a.test", "a.test/path", "a.test:0", "*.127.0.0.1"]
    {
        assert!(allow_list(&[entry]).unwrap_err().contains(entry), "{entry}");
    }
}

#[test]
fn special_addresses_are_not_public() {
    let special = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.0.1 172.31.0.1 192.168.0.1 224.0.0.1 \
                   :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
    for (addresses, expected) in
        [(special, false), ("11.0.0.1 172.32.0.1 2600::1 64:ff9b::b00:1", true)]
    {
        for address in addresses.split(' ') {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}
