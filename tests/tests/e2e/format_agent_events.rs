//! A store that requires the features `agent-events` and `agent-limits` still opens.
//! `tests/fixtures/agent-events/make` says what it holds.

use agentd_tests::{World, repository};
use serde_json::json;

#[test]
fn its_events_usage_limits_and_turns_are_all_there() {
    let world = World::new();
    let fixture = repository().join("tests/fixtures/agent-events/store");
    world.program("cp").arg("-r").arg(fixture).arg(&world.store).output().succeeds();
    let daemon = world.daemon();
    let listed = &daemon.sessions()[0];
    assert_eq!([&listed["task"], &listed["budget"]["maxTokens"]], [&json!("think"), &json!(700)]);
    assert_eq!(
        listed["usage"],
        json!({"inputTokens": 500, "outputTokens": 50, "cachedTokens": 0, "costUsd": 0.01})
    );
    let session = daemon.session(listed["ref"].as_str().unwrap());
    session.call("verify");
    assert_eq!(session.history_of("messageAccepted")[0]["images"], 1);
    assert_eq!(session.history_of("reasoning").len(), 1);
    assert_eq!(session.history_of("toolResult")[1]["output"], "two\n");
    let last_turn = &session.history_of("messageRetired")[2];
    assert_eq!(session.history_of("rolledBack")[0]["undone"], json!([last_turn["messageId"]]));

    let directory = world.directory("woken");
    session.command("restore -C").arg(&directory).output().succeeds();
    assert_eq!(world.read(directory.join("file")), "one\n");
    assert_eq!(session.ask("recall"), "think\nrun: echo one | tee file");
    session.send(r#"call: write {"path": "file", "content": "three"}"#);
    let mut events = session.events();
    while events.until("messageRetired")["cause"] != "budget" {}
    assert_eq!(world.read(directory.join("file")), "one\n");
}
