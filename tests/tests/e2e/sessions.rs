//! Listing, inspecting, checkpointing and ending sessions.

use agentd_tests::{SleepCommand, World};
use serde_json::json;

#[test]
fn list_and_inspect_describe_awake_sleeping_and_ended_sessions() {
    let world = World::new();
    let daemon = world.daemon();
    assert!(daemon.sessions().is_empty());
    let awake = daemon.agentd("run --mode rpc -- cat").detach();
    awake.events().until_state("idle");
    let asleep = daemon.agentd("run --mode rpc -- cat").detach();
    asleep.hibernate();
    let ended = daemon.session(&daemon.agentd("run -p -- true").output().reference());

    let listed = daemon.sessions();
    let table = daemon.agentd("session list").output().succeeds().text();
    assert_eq!(listed.len(), 3);
    for (session, state, mode) in
        [(&awake, "idle", "rpc"), (&asleep, "hibernated", "rpc"), (&ended, "exited", "print")]
    {
        let row = listed.iter().find(|row| row["ref"] == session.reference).unwrap();
        for view in [row, &session.call("inspect")] {
            assert_eq!(view["state"], state);
            assert_eq!(view["mode"], mode);
            assert_eq!(view["agent"], "plain");
            assert_eq!(view["workspace"], world.workspace.to_str().unwrap());
            assert_eq!(view["pendingMessages"], 0);
            for field in ["owner", "createdAt", "lastActivityAt"] {
                assert!(view.get(field).is_some(), "{field} is not in {view}");
            }
        }
        assert!(table.lines().any(|l| l.contains(&session.reference) && l.contains(state)));
    }
    assert!(awake.call("inspect")["pid"].is_u64());
    assert!(asleep.call("inspect")["pid"].is_null());
}

#[test]
fn a_session_goes_on_after_a_checkpoint_and_the_next_stores_only_what_changed() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.ask("before");
    let pid = session.call("inspect")["pid"].clone();
    world.shell("head -c 1000000 /dev/urandom > noise");

    let first = session.call("checkpoint --label first");
    for field in ["files", "bytes", "uploadedBytes", "durationMs", "frozenMs"] {
        assert!(first[field].is_number(), "{field} is not in {first}");
    }
    assert!(first["uploadedBytes"].as_u64().unwrap() >= 1_000_000, "{first}");
    world.write("small", "change");
    let second = session.call("checkpoint");
    assert!(second["uploadedBytes"].as_u64().unwrap() < 100_000, "{second}");
    assert_ne!(first["id"], second["id"]);

    session.send("after");
    session.attach().until_stdout("after\n");
    assert_eq!(session.call("inspect")["pid"], pid);
}

#[test]
fn an_rpc_agent_that_ends_is_exited_on_status_0_and_otherwise_failed() {
    let world = World::new();
    let daemon = world.daemon();
    for (status, state) in [(0, "exited"), (9, "failed")] {
        let run = daemon.agentd("run --mode rpc").sh(format!("exit {status}")).output();
        assert_eq!(daemon.session(&run.exits(status).reference()).state(), state);
    }
}

#[test]
fn a_message_wakes_a_crashed_session() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask("hello");
    session.command("signal KILL").output().succeeds();
    session.events().until_state("failed");
    assert_eq!(session.ask("recall"), "hello");
}

#[test]
fn destroy_ends_a_session_for_good_and_is_safe_to_repeat() {
    let world = World::new();
    let daemon = world.daemon();
    let agent = SleepCommand::unique();
    let session = daemon.agentd("run --mode rpc").sh(format!("exec {agent}")).detach();
    agent.until_running();

    session.command("destroy").output().succeeds();
    assert!(!agent.is_running());
    session.command("destroy").output().succeeds();
    for daemon in [&daemon, &world.daemon()] {
        let send = session.on(daemon).command("send hello --json").output();
        send.is_refused_with(1, "SESSION_NOT_FOUND");
        assert!(daemon.sessions().is_empty());
    }
}

#[test]
fn destroy_takes_several_references_and_goes_on_after_one_that_fails() {
    let world = World::new();
    let daemon = world.daemon();
    let [first, second, kept] = [(); 3].map(|()| daemon.agentd("run --mode rpc -- cat").detach());
    let destroy = daemon.agentd("session destroy --json").arg(&first.reference).arg("hs1_missing");
    let destroyed = destroy.arg(&second.reference).output();
    let lines = [&first, &second].map(|session| json!({ "ref": session.reference }).to_string());
    destroyed.exits(1).has_stdout(lines.join("\n") + "\n").mentions("SESSION_NOT_FOUND");
    let left = daemon.sessions();
    assert_eq!(left.len(), 1);
    assert_eq!(left[0]["ref"], kept.reference);
}

#[test]
fn prune_destroys_only_the_sessions_that_have_ended() {
    let world = World::new();
    let daemon = world.daemon();
    let _awake = daemon.agentd("run --mode rpc -- cat").detach();
    daemon.agentd("run --mode rpc -- cat").detach().hibernate();
    let crashed = daemon.agentd("run --mode rpc").sh("exit 3").detach();
    crashed.events().until_state("failed");
    let task = daemon.agentd("run -p --label kind=task -- true").output().reference();
    let stopped = daemon.agentd("run --mode rpc -- cat").detach();
    stopped.call("stop");

    let planned = daemon.agentd("session prune --dry-run --json").output().json_lines();
    assert_eq!((planned.len(), daemon.sessions().len()), (2, 5));
    daemon.agentd("session prune --label kind=task").output().prints(format!("{task}\n"));
    daemon.agentd("session prune").output().prints(format!("{}\n", stopped.reference));
    daemon.agentd("session prune").output().prints("");
    assert_eq!(daemon.sessions().len(), 3);
    assert_eq!(crashed.state(), "failed");
    assert_eq!(world.read("README.md"), "# A project\n");
}
