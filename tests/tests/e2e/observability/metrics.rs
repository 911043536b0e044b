//! The Prometheus metrics, over HTTP and from `agentd metrics`.

use std::io::{Read, Write};
use std::net::TcpStream;

use agentd_proto::v1::{GetDaemonRequest, daemon_service_client::DaemonServiceClient};
use agentd_tests::grpc::{block_on, channel, request};
use agentd_tests::{Daemon, SeededRng, World, eventually};
use serde_json::json;

fn with_metrics(world: &World) -> (Daemon, String) {
    let daemon = world.daemon_with(|serve| serve.words("--metrics-listen 127.0.0.1:0"));
    let described = block_on(async {
        let mut client = DaemonServiceClient::new(channel(&daemon.unix_address));
        client.get_daemon(request(GetDaemonRequest {}, Some(&daemon.token))).await
    });
    (daemon, described.expect("the daemon answers").into_inner().metrics_address)
}

fn http(address: &str, request: &str) -> String {
    let mut connection = TcpStream::connect(address).expect("connect");
    let mut response = String::new();
    connection.write_all(request.as_bytes()).expect("send the request");
    connection.read_to_string(&mut response).expect("read the response");
    response
}

fn scrape(address: &str) -> String {
    http(address, "GET /metrics HTTP/1.1\r\nHost: agentd\r\n\r\n")
}

#[track_caller]
fn value(metrics: &str, series: &str) -> f64 {
    let found = metrics.lines().find_map(|line| line.strip_prefix(&format!("agentd_{series} ")));
    found.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().expect("a number")
}

#[test]
fn metrics_follow_a_session_through_a_turn_a_sleep_a_wake_and_a_crash() {
    let world = World::new();
    let (daemon, address) = with_metrics(&world);
    assert_eq!(value(&scrape(&address), r#"sessions{state="idle"}"#), 0.0);

    world.write("data", SeededRng::new(1).bytes(100_000));
    let agent = r#"while read -r line; do [ "$line" != die ] || exit 7; echo "$line"; done"#;
    let session = daemon.agentd("run --mode rpc").sh(agent).detach();
    session.ask("twelve bytes");
    session.attach().until_stdout("twelve bytes\n");
    let awake = scrape(&address);
    assert_eq!(value(&awake, r#"sessions{state="idle"}"#), 1.0);
    assert_eq!(value(&awake, r#"turn_duration_seconds_count{outcome="done"}"#), 1.0);
    assert_eq!(value(&awake, r#"rpcs_total{method="SendMessage",status="OK"}"#), 1.0);
    assert_eq!(value(&awake, "checkpoint_duration_seconds_count"), 2.0);
    assert_eq!(value(&awake, "frozen_duration_seconds_count"), 2.0);
    assert_eq!(value(&awake, "wake_duration_seconds_count"), 0.0);
    assert_eq!(value(&awake, "output_bytes_total"), 13.0);
    assert!(value(&awake, "uploaded_bytes_total") > 100_000.0, "{awake}");

    session.hibernate();
    let asleep = scrape(&address);
    assert_eq!(value(&asleep, r#"sessions{state="idle"}"#), 0.0);
    session.ask("again");
    assert_eq!(value(&scrape(&address), "wake_duration_seconds_count"), 1.0);
    session.send("die");
    session.events().until("exited");
    daemon.session("hs1_none").command("stop").output().is_refused(1);

    let printed = daemon.agentd("metrics").output().succeeds().text();
    assert!(value(&printed, r#"failures_total{operation="agent",code="AGENT_CRASHED"}"#) >= 1.0);
    assert!(printed.contains(r#"status="SESSION_NOT_FOUND"}"#), "{printed}");
    assert!(printed.ends_with("# EOF\n") && !printed.contains("hs1_"), "{printed}");
    let labels = json!({ "method": "CreateSession", "status": "OK" });
    let created = json!({ "name": "agentd_rpcs_total", "labels": labels, "value": 1 });
    let samples = daemon.agentd("metrics --json").output().json();
    assert!(samples.as_array().unwrap().contains(&created), "{samples}");
}

#[test]
fn work_is_unsaved_until_its_turn_is_checkpointed_and_scrapes_keep_nothing_awake() {
    const AGE: &str = "oldest_unsaved_change_age_seconds";
    let world = World::new();
    let (daemon, address) = with_metrics(&world);
    let session = daemon.agentd("run --mode rpc --idle-timeout 1s stall").detach();
    eventually("the turn is under way and unsaved", || {
        let metrics = scrape(&address);
        value(&metrics, r#"sessions{state="busy"}"#) == 1.0 && value(&metrics, AGE) > 0.0
    });
    world.model.release();
    eventually("the session sleeps in spite of the scrapes", || {
        scrape(&address);
        daemon.agentd("metrics").output().succeeds();
        session.state() == "hibernated"
    });
    assert_eq!(value(&scrape(&address), AGE), 0.0);
}

#[test]
fn the_endpoint_refuses_other_requests_and_a_silent_client_blocks_nobody() {
    let world = World::new();
    let (_daemon, address) = with_metrics(&world);
    let _silent = TcpStream::connect(&address).unwrap();
    for (request, status) in [
        ("GET /metrics?x=1 HTTP/1.0\r\n\r\n".to_owned(), 200),
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), 404),
        ("POST /metrics HTTP/1.1\r\n\r\n".to_owned(), 405),
        ("\x01 nonsense\r\n\r\n".to_owned(), 400),
        (format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(9000)), 431),
    ] {
        let response = http(&address, &request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
        assert_eq!(response.contains("agentd_sessions"), status == 200, "{response}");
    }
    assert!(http(&address, "HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));

    let second = world.agentd("serve --metrics-listen").arg(&address).output();
    second.is_refused(1).mentions("--metrics-listen");
}
