//! A service's log, and its life through sleeps and wakes.

use agentd_tests::{HoldingProxy, Signal, SleepCommand, World, eventually};
use serde_json::json;

use crate::UNTIL_GO;
use crate::exec::Fixture;

#[test]
fn a_service_has_an_id_a_pid_and_a_log_that_can_be_followed() {
    let fixture = Fixture::new("");
    let sleeper = SleepCommand::unique();
    let script = format!("echo one; {UNTIL_GO}; echo two >&2; exec {sleeper}");
    let service = fixture.exec("--background --json").sh(script).output().json();
    let id = service["id"].as_str().unwrap();
    let log = service["logPath"].as_str().unwrap();
    let follower = fixture.manage("logs --follow", id).spawn();
    follower.until_stdout("one\n");

    fixture.world.write("go", "");
    sleeper.until_running();
    assert_eq!(service["pid"], sleeper.pid().unwrap().as_raw());
    eventually("the log has both lines", || fixture.world.read(log) == "one\ntwo\n");
    fixture.exec("-- cat").arg(log).output().prints("one\ntwo\n");
    let listed = &fixture.list()[0];
    assert_eq!((&listed["background"], &listed["state"]), (&json!(true), &json!("running")));

    fixture.manage("stop", id).output().prints("");
    assert!(!sleeper.is_running());
    let followed = follower.finish();
    let both = [&followed.succeeds().stdout[..], &followed.stderr].concat();
    assert!(both.starts_with(b"one\ntwo\n"), "{followed}");

    let receipt = fixture.exec("--background -- true").output().succeeds().text();
    let labels: Vec<_> = receipt.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(labels, ["ID", "PID", "Log"]);
}

#[test]
fn a_busy_or_chatty_service_does_not_keep_its_session_awake_and_nor_does_its_reader() {
    let fixture = Fixture::new("--idle-timeout 2s");
    fixture.exec("--background -- nice sh -c").arg("while :; do :; done").output().succeeds();
    fixture.exec("--background").sh("while :; do date; sleep 0.05; done").output().succeeds();
    let follower = fixture.manage("logs --follow", &fixture.newest_id()).spawn();
    follower.until_stdout("\n");

    eventually("the session sleeps", || fixture.session.state() == "hibernated");
    follower.finish().succeeds();
    fixture.daemon.until_no_children();
    let states: Vec<_> = fixture.list().iter().map(|service| service["state"].clone()).collect();
    assert_eq!(states, ["asleep", "asleep"]);
}

#[test]
fn a_service_starts_again_after_a_wake_in_another_sandbox_unless_it_was_stopped() {
    let fixture = Fixture::new("");
    fixture.world.write("sub/file", "");
    let [kept, stopped, stopped_asleep] = [(); 3].map(|()| SleepCommand::unique());
    let ids = [&kept, &stopped, &stopped_asleep].map(|sleeper| {
        let script = format!("echo $WORD >> '{sleeper}'; exec {sleeper}");
        fixture.exec("--background --cwd sub --env WORD=up").sh(script).output().succeeds();
        sleeper.until_running();
        fixture.newest_id()
    });
    fixture.manage("stop", &ids[1]).output().succeeds();
    fixture.session.hibernate();
    assert!(!kept.is_running());
    fixture.manage("stop", &ids[2]).output().succeeds();
    assert_eq!(fixture.session.state(), "hibernated");

    let Fixture { session, daemon, world } = fixture;
    daemon.kill_and_delete_state();
    world.delete_workspace();
    let daemon = world.daemon();
    let fixture = Fixture { session: session.on(&daemon), daemon, world };
    fixture.session.send("wake up");
    kept.until_running();
    assert_eq!(fixture.world.read(format!("sub/{kept}")), "up\nup\n");
    let listed: Vec<_> = fixture.list().iter().map(|service| service["id"].clone()).collect();
    assert_eq!(listed, [ids[0].as_str()]);
    assert!(!stopped.is_running() && !stopped_asleep.is_running());
}

#[test]
fn a_stop_whose_caller_leaves_half_way_still_ends_the_service() {
    let world = World::on_s3();
    let proxy = HoldingProxy::start(world.minio().address);
    let daemon = world.daemon_with(|serve| {
        serve.words("--lease 10m").env("AWS_ENDPOINT_URL", format!("http://{}", proxy.address))
    });
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.call("restore");
    let fixture = Fixture { session, daemon, world };
    let sleeper = SleepCommand::unique();
    fixture.exec("--background").sh(format!("exec {sleeper}")).output().succeeds();
    sleeper.until_running();

    proxy.hold_after(0);
    let stop = fixture.manage("stop", &fixture.newest_id()).spawn();
    eventually("the record without the service is held", || proxy.is_holding());
    stop.signal(Signal::SIGKILL);
    eventually("the daemon sees the caller leave", || {
        let metrics = fixture.daemon.agentd("metrics").output().text();
        metrics.contains(r#"method="StopExec",status="CANCELLED""#)
    });
    assert!(sleeper.is_running());
    proxy.release();
    eventually("the service ends", || !sleeper.is_running());
}
