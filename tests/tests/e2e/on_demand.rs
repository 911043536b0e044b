//! With no address, the CLI starts a local daemon, which exits when it has nothing to do.

use agentd_tests::{World, eventually, is_running};

use crate::UNTIL_GO;

#[test]
fn a_daemon_starts_on_demand_and_exits_when_its_last_session_ends() {
    let world = World::new();
    let run = world.agentd("run -p").sh(format!("{UNTIL_GO}; echo done")).spawn();
    let reference = run.reference();
    let daemon = world.on_demand_daemon().expect("a daemon runs");

    world.write("go", "");
    run.finish().prints("done\n");
    eventually("the daemon has left", || !is_running(daemon));

    let listed = world.agentd("session list --json").output().json();
    assert_eq!(listed[0]["ref"], reference);
    assert_eq!(listed[0]["state"], "exited");
}

#[test]
fn a_sleeping_session_needs_no_daemon() {
    let world = World::new();
    let session = world.agentd("run --mode rpc -- cat").detach();
    let daemon = world.on_demand_daemon().expect("a daemon runs");
    session.hibernate();
    eventually("the daemon has left", || !is_running(daemon));

    session.send("awake again");
    session.attach().until_stdout("awake again\n");
}

#[test]
fn clients_that_start_together_share_one_daemon() {
    let world = World::new();
    let runs: Vec<_> = (0..4).map(|_| world.agentd("run -p").sh(UNTIL_GO).spawn()).collect();
    let references: Vec<_> = runs.iter().map(|run| run.reference()).collect();

    for reference in references {
        let session = world.agentd("session inspect --json").arg(reference).output().json();
        assert!(session["pid"].is_u64(), "it runs under another daemon: {session}");
    }
    world.write("go", "");
    for run in runs {
        run.finish().succeeds();
    }
}

#[test]
fn no_daemon_is_started_when_an_address_is_given() {
    let world = World::new();
    let address = format!("unix:{}", world.directory("nobody").join("agentd.sock").display());
    let list = world.agentd("session list --json --addr").arg(address).env("AGENTD_TOKEN", "any");
    list.output().is_refused_with(1, "DAEMON_UNREACHABLE");
    assert_eq!(world.on_demand_daemon(), None);
}

#[test]
fn a_key_is_not_ignored_by_a_daemon_that_runs_without_one() {
    let world = World::new();
    let key = world.home.join("key");
    world.write(&key, "k".repeat(64));
    let session = world.agentd("run --mode rpc -- cat").detach();
    let run = world.agentd("run --mode json -- true").env("AGENTD_KEY_FILE", &key).output();
    run.is_refused_with(1, "KEY_MISMATCH");
    session.call("destroy");
}
