//! One stream reports every change to a daemon's sessions.

use agentd_proto::v1::{
    LabelSessionRequest, State, WatchKind, WatchSessionsRequest,
    session_service_client::SessionServiceClient,
};
use agentd_tests::{Daemon, Process, Signal, World, grpc};
use serde_json::Value;
use tonic::transport::Endpoint;

use super::{authorized, sessions};

fn watch(daemon: &Daemon, flags: &str) -> Process {
    let watch = daemon.agentd("session watch --json").words(flags).spawn();
    watch.until_stdout("synced");
    watch
}

/// Ends the watch after an entry of the type `last`. Each entry is its type, its state, and a `-` if
/// the session has no owner.
fn entries(watch: Process, last: &str) -> Vec<String> {
    watch.until_stdout(format!("\"type\":\"{last}\""));
    watch.signal(Signal::SIGINT);
    let brief = |line: &str| {
        let entry: Value = serde_json::from_str(line).expect("each line is JSON");
        let kind = entry["type"].as_str().expect("an entry has a type");
        let session = &entry["session"];
        let mark = if session["owner"].is_null() { "-" } else { "" };
        session["state"].as_str().map_or(kind.into(), |state| format!("{kind} {state}{mark}"))
    };
    watch.finish().exits(130).text().lines().map(brief).collect()
}

#[test]
fn a_watch_starts_with_the_current_state_and_reports_each_change_in_order() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run --rpc --label job=1 -- cat").detach().hibernate();
    let session = daemon.agentd("run --rpc --label job=1 -- cat").detach();
    session.events().until_state("idle");
    let past = session.history_of("state").len();
    let all = watch(&daemon, "");
    let filtered = watch(&daemon, "--label job=1 --state idle");

    session.ask("hello");
    session.call("hibernate");
    session.ask("again");
    session.call("hibernate");
    let states = session.history_of("state");
    session.call("label job=2");
    session.call("destroy");

    let changes = states[past..].iter().map(|event| match event["state"].as_str().unwrap() {
        "hibernated" => "changed hibernated-".to_owned(),
        state => format!("changed {state}"),
    });
    let mut wanted = vec!["present idle".to_owned(), "synced".to_owned()];
    wanted.extend(changes);
    assert!(wanted.contains(&"changed waking".to_owned()));
    wanted.extend(["changed hibernated-", "destroyed hibernated-"].map(String::from));
    assert_eq!(entries(all, "destroyed"), wanted);
    let filtered = entries(filtered, "unmatched");
    assert_eq!(filtered[..2], wanted[..2]);
    assert!(
        filtered[2..].iter().all(|entry| entry == "changed idle" || entry.starts_with("unmatched"))
    );

    let unstored = watch(&daemon, "");
    daemon.agentd("run -p --no-session -- true").output().succeeds();
    let told = entries(unstored, "destroyed");
    assert_eq!(told[1], "changed starting");
    assert_eq!(told[told.len() - 2..], ["changed exited", "destroyed exited"]);
}

#[test]
fn a_watch_reports_a_takeover_and_starts_over_after_its_daemon_restarts() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--lease 3s"));
    let other = world.daemon();
    let session = daemon.agentd("run --rpc -- cat").detach();
    session.events().until_state("idle");
    let watch = watch(&daemon, "");
    session.on(&other).call("restore --take-over");
    watch.until_stdout("\"lost\"");
    let daemon = daemon.crash_and_restart();
    watch.until_stdout("\"missed\"");
    daemon.agentd("run --rpc -- cat").detach().call("destroy");
    let told = entries(watch, "destroyed");
    assert_eq!(told[..5], ["present idle", "synced", "lost idle", "missed", "synced"]);
    assert_eq!(told[told.len() - 2..], ["changed exited", "destroyed exited-"]);
}

#[test]
fn a_slow_reader_blocks_nobody_and_is_warned_and_an_exiting_daemon_reports_its_last_release() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --rpc -- cat").detach();
    session.events().until_state("idle");
    grpc::block_on(async {
        // The flow-control window is small, so the daemon soon has to wait for this reader.
        let endpoint = Endpoint::from_shared(daemon.unix_address.clone()).unwrap();
        let channel = endpoint.initial_stream_window_size(4096).connect_lazy();
        let request = authorized(&daemon, WatchSessionsRequest::default());
        let opened = SessionServiceClient::new(channel).watch_sessions(request).await;
        let mut slow = opened.unwrap().into_inner();
        let mut client = sessions(&daemon);
        for count in 1..=330 {
            let set = [("count".to_owned(), format!("{count:0>256}"))].into();
            let request =
                LabelSessionRequest { r#ref: session.reference.clone(), set, remove: vec![] };
            client.label_session(authorized(&daemon, request)).await.unwrap();
        }
        while slow.message().await.unwrap().unwrap().kind() != WatchKind::Missed {}
        let present = slow.message().await.unwrap().unwrap();
        assert_eq!(present.kind(), WatchKind::Present);
        assert!(present.session.unwrap().labels["count"].ends_with("330"));

        daemon.signal(Signal::SIGTERM);
        let mut last = None;
        let ending = loop {
            match slow.message().await {
                Ok(entry) => last = entry.expect("a watch ends only with an error").session,
                Err(status) => break status,
            }
        };
        let last = last.unwrap();
        assert_eq!((last.state(), last.owner.as_str()), (State::Hibernated, ""));
        assert_eq!(ending.message(), "the daemon is exiting");
    });
}
