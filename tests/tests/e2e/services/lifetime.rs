//! A service's log, and its life through sleeps and wakes.

use agentd_tests::{Gate, Signal, Sleeper, World, eventually};
use serde_json::json;

use crate::UNTIL_GO;
use crate::exec::Sandbox;

#[test]
fn a_service_has_an_id_a_pid_and_a_log_that_can_be_followed() {
    let sandbox = Sandbox::new("");
    let sleeper = Sleeper::unique();
    let script = format!("echo one; {UNTIL_GO}; echo two >&2; exec {sleeper}");
    let service = sandbox.exec("--background --json").sh(script).output().json();
    let (id, log) = (service["id"].as_str().unwrap(), service["logPath"].as_str().unwrap());
    let follower = sandbox.act("logs --follow", id).spawn();
    follower.until_stdout("one\n");

    sandbox.world.write("go", "");
    sleeper.until_running();
    assert_eq!(service["pid"], sleeper.pid().unwrap().as_raw());
    eventually("the log has both lines", || sandbox.world.read(log) == "one\ntwo\n");
    sandbox.exec("-- cat").arg(log).output().prints("one\ntwo\n");
    let listed = &sandbox.list()[0];
    assert_eq!((&listed["background"], &listed["state"]), (&json!(true), &json!("running")));

    sandbox.act("stop", id).output().prints("");
    assert!(!sleeper.is_running());
    let followed = follower.finish();
    let both = [&followed.succeeds().stdout[..], &followed.stderr].concat();
    assert!(both.starts_with(b"one\ntwo\n"), "{followed}");

    let receipt = sandbox.exec("--background -- true").output().succeeds().text();
    let labels: Vec<_> = receipt.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(labels, ["ID", "PID", "Log"]);
}

#[test]
fn a_busy_or_chatty_service_does_not_keep_its_session_awake_and_nor_does_its_reader() {
    let sandbox = Sandbox::new("--idle-timeout 2s");
    sandbox.exec("--background -- nice sh -c").arg("while :; do :; done").output().succeeds();
    sandbox.exec("--background").sh("while :; do date; sleep 0.05; done").output().succeeds();
    let follower = sandbox.act("logs --follow", &sandbox.newest()).spawn();
    follower.until_stdout("\n");

    eventually("the session sleeps", || sandbox.session.state() == "hibernated");
    follower.finish().succeeds();
    sandbox.daemon.until_childless();
    let states: Vec<_> = sandbox.list().iter().map(|service| service["state"].clone()).collect();
    assert_eq!(states, ["asleep", "asleep"]);
}

#[test]
fn a_service_starts_again_after_a_wake_in_another_sandbox_unless_it_was_stopped() {
    let sandbox = Sandbox::new("");
    sandbox.world.write("sub/file", "");
    let [kept, stopped, stopped_asleep] = [(); 3].map(|()| Sleeper::unique());
    let ids = [&kept, &stopped, &stopped_asleep].map(|sleeper| {
        let script = format!("echo $WORD >> '{sleeper}'; exec {sleeper}");
        sandbox.exec("--background --cwd sub --env WORD=up").sh(script).output().succeeds();
        sleeper.until_running();
        sandbox.newest()
    });
    sandbox.act("stop", &ids[1]).output().succeeds();
    sandbox.session.hibernate();
    assert!(!kept.is_running());
    sandbox.act("stop", &ids[2]).output().succeeds();
    assert_eq!(sandbox.session.state(), "hibernated");

    let Sandbox { session, daemon, world } = sandbox;
    daemon.obliterate();
    world.delete_workspace();
    let daemon = world.daemon();
    let sandbox = Sandbox { session: session.on(&daemon), daemon, world };
    sandbox.session.send("wake up");
    kept.until_running();
    assert_eq!(sandbox.world.read(format!("sub/{kept}")), "up\nup\n");
    let listed: Vec<_> = sandbox.list().iter().map(|service| service["id"].clone()).collect();
    assert_eq!(listed, [ids[0].as_str()]);
    assert!(!stopped.is_running() && !stopped_asleep.is_running());
}

#[test]
fn a_stop_whose_caller_leaves_half_way_still_ends_the_service() {
    let world = World::on_s3();
    let gate = Gate::before(world.minio().address);
    let daemon = world.daemon_with(|serve| {
        serve.words("--lease 10m").env("AWS_ENDPOINT_URL", format!("http://{}", gate.address))
    });
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.call("restore");
    let (sandbox, sleeper) = (Sandbox { session, daemon, world }, Sleeper::unique());
    sandbox.exec("--background").sh(format!("exec {sleeper}")).output().succeeds();
    sleeper.until_running();

    gate.close_after(0);
    let stop = sandbox.act("stop", &sandbox.newest()).spawn();
    eventually("the record without the service is held", || gate.is_holding());
    stop.signal(Signal::SIGKILL);
    eventually("the daemon sees the caller leave", || {
        let metrics = sandbox.daemon.agentd("metrics").output().text();
        metrics.contains(r#"method="StopExec",status="CANCELLED""#)
    });
    assert!(sleeper.is_running());
    gate.open();
    eventually("the service ends", || !sleeper.is_running());
}
