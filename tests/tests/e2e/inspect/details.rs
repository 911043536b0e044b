//! `session inspect` says what a session is doing, and why it is not asleep.

use agentd_tests::{SleepCommand, World, eventually};
use serde_json::{Value, json};

#[test]
fn inspect_shows_a_turn_its_processes_and_the_queue_then_when_the_session_sleeps() {
    let world = World::new();
    let daemon = world.daemon();
    let other = world.daemon();
    let tool = SleepCommand::unique();
    let session = daemon.agentd("run --rpc").arg(format!("run: {tool}; true")).detach();
    tool.until_running();
    session.send(&"é".repeat(1000));

    let busy = session.call("inspect");
    assert_eq!(busy["awakeFor"], "the agent is in a turn", "{busy}");
    assert!(busy["sleepsAt"].is_null() && busy["unsavedSince"].is_string(), "{busy}");
    let queued = &busy["queuedMessages"][1];
    assert_eq!((&queued["text"], &queued["bytes"]), (&json!("é".repeat(128)), &json!(2000)));
    let processes = busy["processes"].as_array().unwrap();
    let with_pid = |pid: &Value| processes.iter().find(|process| process["pid"] == *pid).unwrap();
    let agent = with_pid(&busy["pid"]);
    let sleeper = with_pid(&json!(tool.pid().unwrap().as_raw()));
    assert_eq!(sleeper["command"], tool.to_string());
    assert_eq!(with_pid(&sleeper["parentPid"])["parentPid"], agent["pid"]);
    assert!(agent["cpuMs"].as_u64() > Some(0) && agent["residentBytes"].as_u64() > Some(1 << 20));
    let text = session.command("inspect").output().succeeds().text();
    for wanted in ["busy for ", "the agent is in a turn", &format!("      {tool}\n"), "éé"] {
        assert!(text.contains(wanted), "{wanted:?} is not in {text}");
    }
    let afar = session.on(&other).call("inspect");
    assert_eq!(afar["queuedMessages"], busy["queuedMessages"]);
    assert_eq!(afar["processes"], json!([]));

    session.call("interrupt");
    eventually("the session is idle", || session.state() == "idle");
    let idle = session.call("inspect");
    assert!(idle["awakeFor"].is_null() && idle["unsavedSince"].is_null(), "{idle}");
    assert!(idle["sleepsAt"].as_str() > idle["sampledAt"].as_str(), "{idle}");
    assert!(idle["stateSince"].as_str() > busy["stateSince"].as_str(), "{idle}");
    assert_ne!(idle["lastCheckpoint"]["id"], busy["lastCheckpoint"]["id"]);
    assert_eq!(idle["queuedMessages"], json!([]));
    assert_eq!(idle["lastSeq"], session.history().last().unwrap()["seq"]);

    let base = session.call("hibernate");
    let asleep = session.on(&other).call("inspect");
    assert_eq!(asleep["lastCheckpoint"]["id"], base["id"]);
    assert_eq!(asleep["lastSeq"], session.history().last().unwrap()["seq"]);
    assert!(asleep["stateSince"].as_str() > idle["stateSince"].as_str(), "{asleep}");
    assert!(asleep["sleepsAt"].is_null() && asleep["incomplete"].is_null(), "{asleep}");
}

#[test]
fn watching_a_session_does_not_keep_it_awake() {
    let world = World::new();
    let daemon = world.daemon();
    let watch = daemon.agentd("session watch").spawn();
    watch.until_stdout("synced");
    let session = daemon.agentd("run --rpc --idle-timeout 2s -- cat").detach();
    let logs = session.command("logs --follow").spawn();
    eventually("the session sleeps", || {
        assert_eq!(daemon.sessions().len(), 1);
        session.call("label seen=yes");
        session.call("logs --tail 1");
        session.state() == "hibernated"
    });
    watch.until_stdout("hibernated   plain  no owner  seen=yes\n");
    logs.until_stdout("hibernated\n");
    daemon.until_no_children();
}

#[test]
fn inspect_names_the_work_that_keeps_a_plain_command_awake() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc --idle-timeout 2s").sh("cat; true").detach();
    eventually("the child is named", || {
        session.call("inspect")["awakeFor"] == "the command has a foreground child"
    });
}
