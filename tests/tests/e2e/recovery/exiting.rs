//! A daemon that exits, on SIGTERM or because it is idle, leaves every session ready to wake.

use std::time::{Duration, Instant};

use agentd_proto::v1::{SendMessageRequest, session_service_client::SessionServiceClient};
use agentd_tests::{Signal, SleepCommand, World, grpc};
use tonic::Code;

use super::until_exit;
use crate::UNTIL_GO;

#[test]
fn sigterm_in_a_tool_that_does_not_finish_keeps_its_work_and_its_message() {
    let world = World::new();
    let first = world.daemon_with(|serve| serve.words("--grace-period 12s"));
    let session = first.agentd("run --mode rpc").detach();
    let tool = SleepCommand::unique();
    let task = format!("run: [ -e work ] || {{ echo half >> work; {tool}; }}");
    let waiting = session.command("send --wait").arg(&task).spawn();
    tool.until_running();
    session.send("queued");

    first.end(Signal::SIGTERM).succeeds();
    waiting.finish().exits(1).mentions("DAEMON_EXITING");
    assert!(!tool.is_running());
    world.delete_workspace();

    let second = world.daemon();
    let session = session.on(&second);
    assert_eq!(session.state(), "hibernated");
    assert_eq!(session.call("inspect")["pendingMessages"], 2);
    assert_eq!(session.ask("recall"), format!("{task}\nqueued"));
    assert_eq!(world.read("work"), "half\n");
}

#[test]
fn exit_when_idle_waits_one_idle_timeout_for_a_first_session() {
    let world = World::new();
    let start = Instant::now();
    let daemon = world.daemon_with(|serve| serve.words("--exit-when-idle --idle-timeout 3s"));
    until_exit(daemon).succeeds();
    assert!(start.elapsed() >= Duration::from_secs(3));
}

#[test]
fn exit_when_idle_ends_the_daemon_once_every_session_is_asleep() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--exit-when-idle"));
    let [early, late] = [(); 2].map(|()| daemon.agentd("run --mode rpc -- cat").detach());
    early.hibernate();
    late.ask("still served");
    late.hibernate();
    until_exit(daemon).succeeds();

    let successor = world.daemon();
    for session in [early, late] {
        assert_eq!(session.on(&successor).state(), "hibernated");
    }
}

#[test]
fn an_exiting_daemon_refuses_a_message_and_the_retry_reaches_its_successor() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--exit-when-idle"));
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.events().until_state("idle");
    // An agent that is slow to stop keeps the daemon in its exiting state.
    let script = format!("trap 'echo stopping' TERM; echo ready; {UNTIL_GO}");
    let slow = daemon.agentd("run -p").sh(script).spawn();
    slow.until_stdout("ready\n");
    daemon.signal(Signal::SIGTERM);
    slow.until_stdout("stopping\n");

    let message = SendMessageRequest {
        r#ref: session.reference.clone(),
        text: "late".into(),
        idempotency_key: "k".into(),
        ..Default::default()
    };
    let refusal = grpc::block_on(async {
        let mut client = SessionServiceClient::new(grpc::channel(&daemon.unix_address));
        client.send_message(grpc::request(message, Some(&daemon.token))).await.unwrap_err()
    });
    assert_eq!(refusal.code(), Code::Unavailable, "{refusal}");
    assert!(String::from_utf8_lossy(refusal.details()).contains("DAEMON_EXITING"), "{refusal}");
    world.write("go", "");
    until_exit(daemon).succeeds();

    let successor = world.daemon();
    let session = session.on(&successor);
    session.call("send late --idempotency-key k");
    session.send("last");
    assert_eq!(session.attach().until_stdout("last\n"), "late\nlast\n");
}
