//! A failure to save is said with its cause and its fix, and stays with its session.

use std::fs;

use agentd_tests::{Daemon, HoldingProxy, SeededRng, Session, World, eventually};

use super::{rollbacks::unprivileged_daemon, shell};
use crate::UNTIL_GO;

const STORE_BYTES: usize = 4 << 20;

/// A daemon whose store is on a small file system, and a function that fills that up.
fn daemon_with_small_store(world: &World) -> (Daemon, impl Fn()) {
    let mount = format!(r#"mount -t tmpfs -o size={STORE_BYTES} store "$0" && exec "$@""#);
    let small =
        world.program("unshare").words("-Urm sh -c").arg(mount).arg(world.directory("store"));
    let daemon = world.daemon_with(|serve| serve.under(&small));
    let filler = format!("/proc/{}/root{}/filler", daemon.pid(), world.store.display());
    (daemon, move || drop(fs::write(&filler, vec![1; STORE_BYTES]).unwrap_err()))
}

/// Runs a turn in the middle of which `spoil` makes checkpoints fail. The answer must still arrive.
fn assert_is_said(session: &Session, spoil: impl FnOnce(), cause: &str, fix: &str) {
    let mut events = session.events();
    let sent =
        session.command("send --wait").arg(format!("run: {UNTIL_GO}; echo the answer")).spawn();
    events.until("toolCall");
    spoil();
    let output = sent.finish();
    assert!(
        output.exits(1).mentions(cause).mentions(fix).text().contains("the answer"),
        "{output}"
    );
}

#[test]
fn a_workspace_that_is_renamed_or_replaced_is_said_and_saved_once_it_is_back() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask("hello");
    let renamed = world.workspace.with_file_name("renamed");
    let replace = || {
        eventually("the tool runs", || {
            session.call("inspect")["processes"].as_array().unwrap().len() > 1
        });
        fs::rename(&world.workspace, &renamed).unwrap();
        fs::create_dir(&world.workspace).unwrap();
        world.write(renamed.join("go"), "");
    };
    assert_is_said(&session, replace, "has been renamed, replaced or deleted", "Move it back");
    fs::rename(&renamed, &world.workspace).unwrap();
    session.ask("again");
    assert_eq!(session.history_of("messageRetired").len(), 3);
}

#[test]
fn an_unreadable_directory_is_said_and_stop_says_what_is_unsaved() {
    let world = World::new();
    let daemon = unprivileged_daemon(&world);
    let session = daemon.agentd("run --mode rpc").detach();
    let spoil = || drop(world.shell("mkdir -m 700 volume; chown 4242 volume; touch go"));
    assert_is_said(&session, spoil, "volume", "--exclude");
    let saved = shell::checkpoints(&session).pop().unwrap();
    session
        .command("stop")
        .output()
        .is_refused(1)
        .mentions(&format!("since the checkpoint {saved} are not saved"));
    assert_eq!(session.state(), "exited");
}

#[test]
fn a_full_store_is_said_and_destroy_makes_room_in_it() {
    let world = World::new();
    let (daemon, fill) = daemon_with_small_store(&world);
    world.write("noise", SeededRng::new(1).bytes(500_000));
    let asleep = shell::start(&daemon, "");
    asleep.call("hibernate");
    fs::remove_file(world.workspace.join("noise")).unwrap();
    let session = daemon.agentd("run --mode rpc").detach();
    let spoil = || {
        fill();
        world.write("go", "");
    };
    assert_is_said(&session, spoil, "No space left", "Make room in the store");

    asleep.call("destroy");
    assert_eq!(daemon.sessions().len(), 1);
    fill();
    session.call("destroy");
    assert!(daemon.sessions().is_empty());
}

#[test]
fn a_wake_outlasts_requests_that_stall_on_s3() {
    let world = World::on_s3();
    let proxy = HoldingProxy::start(world.minio().address);
    let daemon = world.daemon_with(|serve| {
        serve.words("--lease 10m").env("AWS_ENDPOINT_URL", format!("http://{}", proxy.address))
    });
    world.write("noise", SeededRng::new(1).bytes(500_000));
    let session = shell::start(&daemon, "");
    session.call("hibernate");
    shell::lose_workspace(&world);
    let mut events = session.events();
    // Only a restore reads this much. Its first request is retried once, and then the wake is.
    proxy.swallow_reads_over(400_000, 2);
    let sent = session.command("send").arg("wc -c < noise").spawn();
    assert_eq!(events.until("error")["code"], "STORE_UNAVAILABLE");
    sent.finish().succeeds().mentions("was silent");
    session.attach().until_stdout("500000");
}

#[test]
fn the_daemon_raises_only_its_own_limit_on_descriptors_and_refuses_before_it_runs_out() {
    let world = World::new();
    let limited = world.program("prlimit").arg("--nofile=64:256");
    let daemon = world.daemon_with(|serve| serve.under(&limited));
    let first = shell::start(&daemon, "");
    assert_eq!(shell::run(&first, "ulimit -n"), "64\n");
    let start = || daemon.agentd("run --mode rpc --detach -- cat").output();
    let mut started = 1;
    let refused = loop {
        match start() {
            output if output.is_success() => started += 1,
            output => break output,
        }
    };
    refused.is_refused_with(1, "LIMIT_EXCEEDED").mentions("256 open files");
    assert!(started > 64 / 8, "only {started} sessions started");
    assert_eq!(daemon.sessions().len(), started);
    first.call("hibernate");
}
