//! The daemon refuses at once what is past a limit, and its keep-alive pings detect a client that
//! is gone.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::time::Duration;

use agentd_proto::MAX_MESSAGE_BYTES;
use agentd_proto::v1::session_service_client::SessionServiceClient;
use agentd_proto::v1::{SendMessageRequest, WatchSessionsRequest};
use agentd_tests::grpc::{block_on, channel, request};
use agentd_tests::{FlakyProxy, World, eventually};
use tonic::{Code, Status};

use crate::UNTIL_GO;

#[track_caller]
fn assert_limit(status: &Status, cause: &str) {
    assert_eq!(status.code(), Code::ResourceExhausted, "{status}");
    assert!(String::from_utf8_lossy(status.details()).contains("LIMIT_EXCEEDED"), "{status}");
    assert!(status.message().contains(cause), "{status}");
}

#[track_caller]
fn until_closed(mut connection: &TcpStream) {
    connection.set_read_timeout(Some(Duration::from_secs(60))).expect("set a time-out");
    if let Err(error) = io::copy(&mut connection, &mut io::sink()) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn a_create_or_wake_past_the_limit_of_sessions_loses_nothing() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--max-sessions 1"));
    let first = daemon.agentd("run --mode rpc -- cat").detach();
    first.ask("before");
    let refused = daemon.agentd("run --mode json -- true").output();
    refused.is_refused_with(1, "LIMIT_EXCEEDED").mentions("--max-sessions");
    assert_eq!(daemon.sessions().len(), 1);

    first.attach().until_stdout("before\n");
    first.hibernate();
    let second = daemon.agentd("run --mode rpc -- cat").detach();
    for wake in ["send refused --json", "restore --json"] {
        first.command(wake).output().is_refused_with(1, "LIMIT_EXCEEDED");
    }
    assert_eq!(first.state(), "hibernated");

    second.command("stop").output().succeeds();
    first.send("after");
    assert_eq!(first.attach().until_stdout("after\n"), "before\nafter\n");
}

#[test]
fn calls_past_a_limit_are_refused_and_not_queued() {
    let world = World::new();
    let daemon =
        world.daemon_with(|serve| serve.words("--max-streams 3 --max-streams-per-connection 2"));
    let token = Some(daemon.token.as_str());
    block_on(async {
        let [mut one, mut two] =
            [(); 2].map(|()| SessionServiceClient::new(channel(&daemon.tcp_address)));
        let watch = || request(WatchSessionsRequest::default(), token);

        let huge = SendMessageRequest { text: "x".repeat(MAX_MESSAGE_BYTES), ..Default::default() };
        let refused = one.send_message(request(huge, token)).await.unwrap_err();
        assert_limit(&refused, &MAX_MESSAGE_BYTES.to_string());

        let first = one.watch_sessions(watch()).await.unwrap();
        let _second = one.watch_sessions(watch()).await.unwrap();
        assert_limit(&one.watch_sessions(watch()).await.unwrap_err(), "2 calls open on this");
        let _third = two.watch_sessions(watch()).await.unwrap();
        assert_limit(&two.watch_sessions(watch()).await.unwrap_err(), "3 calls open on the daemon");

        drop(first);
        while two.watch_sessions(watch()).await.is_err() {}
    });
}

#[test]
fn silent_connections_give_way_to_a_real_client() {
    let world = World::new();
    let daemon =
        world.daemon_with(|serve| serve.words("--max-unauthenticated 2 --auth-timeout 1h"));
    let run = daemon.agentd("run -p --addr").arg(&daemon.tcp_address);
    let running = run.clone().sh(format!("echo one; {UNTIL_GO}; echo two")).spawn();
    running.until_stdout("one\n");

    let silent = [(); 5].map(|()| TcpStream::connect(&daemon.tcp_address).unwrap());
    silent[..3].iter().for_each(until_closed);
    run.sh("touch go").output().succeeds();
    until_closed(&silent[3]);
    running.finish().prints("one\ntwo\n");
}

#[test]
fn only_a_connection_that_shows_no_token_runs_out_of_time() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--auth-timeout 2s"));
    block_on(async {
        let mut client = SessionServiceClient::new(channel(&daemon.tcp_address));
        let watch = request(WatchSessionsRequest::default(), Some(&daemon.token));
        let mut changes = client.watch_sessions(watch).await.unwrap().into_inner();
        until_closed(&TcpStream::connect(&daemon.tcp_address).unwrap());

        let reference = daemon.agentd("run -p -- true").output().reference();
        while !format!("{:?}", changes.message().await.unwrap().unwrap()).contains(&reference) {}
    });
}

#[test]
fn a_dead_client_stops_holding_its_agent_back() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--keep-alive 1s --keep-alive-timeout 2s"));
    let proxy = FlakyProxy::cutting_after(&[], &daemon.tcp_address);
    let script = format!("echo ready; {UNTIL_GO}; head -c 40000000 /dev/zero; touch done");
    let run = daemon.agentd("run -p --addr").arg(&proxy.address).sh(script).spawn();
    run.until_stdout("ready\n");

    proxy.go_silent();
    drop(run);
    world.write("go", "");
    eventually("the agent has written all", || world.workspace.join("done").exists());
}
