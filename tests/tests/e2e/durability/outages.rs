//! A session survives a store that is down or full, and sleeps only once it has been saved.

use std::fs;

use agentd_tests::{
    Daemon, HoldingProxy, SeededRng, Signal, SleepCommand, TreeSnapshot, World, eventually,
};
use nix::sys::signal::kill;

use super::shell::lose_workspace;
use crate::UNTIL_GO;

const STORE_BYTES: usize = 4 << 20;

/// A script that prints, and so stays awake, until the file `go` exists. It is then idle, but
/// creates `pong` when it reads a line from `ping`. `touch` would change the file's time after it has
/// appeared, and so perhaps after the test has taken its snapshot.
const AGENT: &str = "until [ -e go ]; do echo awake; sleep 0.05; done
    read -r line < ping; : > pong; read -r line";

/// `break_store` returns the function that repairs the store.
fn assert_survives<Mend: FnOnce()>(
    world: &World,
    daemon: &Daemon,
    break_store: impl FnOnce() -> Mend,
) {
    world.shell("mkfifo ping");
    let stopped = SleepCommand::unique();
    let run = daemon.agentd("run --mode rpc --idle-timeout 2s");
    let session = run.sh(format!("setsid {stopped} & {AGENT}")).detach();
    let mut events = session.events();
    events.until_state("idle");
    session.call("checkpoint");
    stopped.until_running();
    kill(stopped.pid().expect("it runs"), Signal::SIGSTOP).expect("stop it");
    eventually("the process stops", || stopped.is_stopped());

    let mend = break_store();
    world.write("work", SeededRng::new(1).bytes(100_000));
    world.write("go", "");
    assert_eq!(events.until("error")["code"], "STORE_UNAVAILABLE");
    let inspected = session.call("inspect");
    assert_eq!(inspected["lastFailure"]["code"], "STORE_UNAVAILABLE");
    assert!(inspected["state"] != "hibernated" && inspected["pid"].is_u64(), "{inspected}");
    world.shell("echo > ping");
    eventually("the agent is thawed", || world.workspace.join("pong").exists());
    assert!(stopped.is_stopped());

    let before = TreeSnapshot::of(&world.workspace);
    mend();
    events.until_state("hibernated");
    daemon.until_no_children();
    lose_workspace(world);
    let restored = session.call("restore");
    before.assert_is_at(&world.workspace);
    assert!(restored["lastFailure"].is_null(), "{restored}");
}

#[test]
fn a_session_outlasts_a_store_that_is_moved_away() {
    let world = World::new();
    let away = world.store.with_extension("away");
    assert_survives(&world, &world.daemon(), || {
        fs::rename(&world.store, &away).unwrap();
        || {
            assert!(!world.store.exists(), "the daemon made an empty store in its place");
            fs::rename(&away, &world.store).unwrap();
        }
    });
}

#[test]
fn a_session_outlasts_a_store_that_is_full() {
    let world = World::new();
    let mount = format!(r#"mount -t tmpfs -o size={STORE_BYTES} store "$0" && exec "$@""#);
    let small = world.program("unshare").words("-Urm sh -c").arg(mount);
    let small = small.arg(world.directory("store"));
    let daemon = world.daemon_with(|serve| serve.under(&small));
    let filler = format!("/proc/{}/root{}/filler", daemon.pid(), world.store.display());
    assert_survives(&world, &daemon, || {
        let full = fs::write(&filler, vec![1; STORE_BYTES]).unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
        || fs::remove_file(&filler).unwrap()
    });
}

#[test]
fn a_session_outlasts_an_s3_server_that_is_stopped() {
    let world = World::on_s3();
    assert_survives(&world, &world.daemon(), || {
        world.minio().stop();
        || world.minio().restart()
    });
}

#[test]
fn output_and_an_interrupt_go_on_while_a_session_waits_on_s3() {
    let world = World::on_s3();
    let proxy = HoldingProxy::start(world.minio().address);
    let daemon = world.daemon_with(|serve| {
        serve.words("--lease 10m").env("AWS_ENDPOINT_URL", format!("http://{}", proxy.address))
    });
    let session = daemon.agentd("run --mode rpc").detach();
    let tool = SleepCommand::unique();
    session.send(&format!("run: {UNTIL_GO}; echo tool-$((6 * 7)); {tool}"));
    let attached = session.attach();
    let mut events = session.events();
    events.until("toolCall");

    proxy.hold_after(0);
    let second = session.command("send --wait second").spawn();
    eventually("the message's write is held", || proxy.is_holding());
    let checkpoint = session.command("checkpoint").spawn();
    world.write("go", "");
    attached.until_stdout("tool-42");
    tool.until_running();
    session.command("interrupt").output().succeeds();
    tool.until_gone();
    assert!(!checkpoint.has_exited() && !second.has_exited());

    proxy.release();
    checkpoint.finish().succeeds();
    assert_eq!(events.until("messageRetired")["outcome"], "interrupted");
    second.finish().succeeds();
}
