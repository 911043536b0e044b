//! `--allow-host`: the proxy is the only way out. Every server is the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use agentd_tests::{World, model};
use serde_json::Value;

/// Starts a web server that answers `served`, and returns its port.
fn web_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nserved\n").ok();
        }
    });
    port
}

fn fetch(options: &str, port: u16) -> String {
    format!("curl -sf {options} http://127.0.0.1:{port}/ || echo refused;")
}

fn network(session: &Value) -> &Value {
    let guarantees = session["confinement"]["guarantees"].as_array().unwrap();
    &guarantees.iter().find(|guarantee| guarantee["name"] == "network").unwrap()["status"]
}

#[test]
fn only_listed_hosts_are_reached() {
    let world = World::new();
    let daemon = world.daemon();
    let listed = web_server();
    let other = web_server();
    let plain = "--noproxy ''";
    let tunnel = "--noproxy '' --proxytunnel";
    let direct = "--noproxy '*'";
    let tries =
        [(plain, listed), (tunnel, listed), (plain, other), (tunnel, other), (direct, other)];
    let script: String = tries.into_iter().map(|(options, port)| fetch(options, port)).collect();

    // Only the base tier sees an attempt that goes around the proxy.
    for (tier, reported) in [("--namespaces on", 2), ("--namespaces off", 3)] {
        let policy = format!("{tier} --allow-host 127.0.0.1:{listed}");
        let expected = "served\nserved\nrefused\nrefused\nrefused\n";
        let run = daemon.agentd("run -p").words(&policy).sh(&script).output();
        let session = daemon.session(&run.prints(expected).reference());
        let refusals = session.history_of("hostRefused");
        assert_eq!(refusals.len(), reported, "{refusals:?}");
        assert!(
            refusals.iter().all(|event| event["host"] == "127.0.0.1" && event["port"] == other)
        );
        assert_eq!(network(&session.call("inspect")), "enforced");

        let alone = world.sandbox_exec(&policy).sh(&script).output();
        alone.prints(expected).mentions(&format!("127.0.0.1 port {other}"));
    }
    daemon.agentd("run -p --no-sandbox").sh(&script).output().prints("served\n".repeat(5));
}

#[test]
fn an_entry_that_is_not_a_host_is_named() {
    let world = World::new();
    let run =
        world.daemon().agentd("run --mode json --allow-host https://a.test/ -- true").output();
    run.is_refused_with(1, "INVALID_ARGUMENT").mentions("https://a.test/");
}

#[test]
fn pi_reaches_its_model_through_the_proxy_before_and_after_a_wake() {
    let world = World::new();
    let daemon = world.daemon();
    let session =
        daemon.agentd(&format!("run --mode rpc --allow-host {}", world.model.address())).detach();
    assert_eq!(session.ask("hello"), model::answer("hello", 0));
    session.call("hibernate");
    assert!(session.ask("run: curl -s http://unlisted.test/").contains("not an allowed host"));
    assert_eq!(session.history_of("hostRefused")[0]["host"], "unlisted.test");
}

#[test]
fn an_agent_whose_model_is_unknown_is_not_cut_off_from_it() {
    let world = World::new();
    world.shell("rm ~/.pi/agent/models.json");
    let daemon = world.daemon();
    let run = daemon.agentd("run -p --network off hello");
    run.env("COPILOT_GITHUB_TOKEN", "made-up-token")
        .output()
        .is_refused(1)
        .mentions("--allow-host");
}
