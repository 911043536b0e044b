//! Sessions stored in format 1 still open. `tests/fixtures/format-1` says how they were made.

#![allow(clippy::unwrap_used, reason = "the tests share functions")]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use agentd_tests::{World, eventually, repository};
use serde_json::json;

#[test]
fn a_plain_store_of_format_1_opens() {
    list_attach_and_wake("plain", None);
}

#[test]
fn an_encrypted_store_of_format_1_opens() {
    list_attach_and_wake("encrypted", Some("key"));
}

#[test]
fn a_daemon_restarts_on_the_store_and_the_state_of_format_1() {
    let world = World::new();
    let fixture = repository().join("tests/fixtures/format-1/crashed");
    for (name, place) in
        [("store", &world.store), ("state", &world.store.with_file_name("state-0"))]
    {
        world.program("cp").arg("-r").arg(fixture.join(name)).arg(place).output().succeeds();
    }
    let daemon = world.daemon();
    eventually("all three sleep", || {
        daemon.sessions().iter().filter(|session| session["state"] == "hibernated").count() == 3
    });
    let listed = daemon.sessions();
    let [inbox, terminal, awake] = ["inbox", "terminal", "awake"].map(|role| {
        let found = listed.iter().find(|session| session["labels"]["role"] == role).unwrap();
        let session = daemon.session(found["ref"].as_str().unwrap());
        session.call("verify");
        session
    });

    let shown = inbox.call("inspect");
    assert_eq!(shown["labels"], json!({ "role": "inbox", "team": "a" }));
    assert_eq!((&shown["user"], &shown["pendingMessages"]), (&json!("ada"), &json!(1)));
    assert_eq!(shown["lastFailure"]["code"], "RESUME_FAILED");
    let restore = inbox.command("restore -C").arg(world.directory("inbox"));
    restore.env("WORD", "again").output().succeeds();
    for retry in ["first retired", "second pending"] {
        assert_eq!(
            inbox.call(&format!("send --wait --idempotency-key {retry}"))["outcome"],
            "done"
        );
    }
    inbox.send("new");
    assert_eq!(inbox.attach().until_stdout("new\n"), "retired\npending\nnew\n");
    let services = daemon.agentd("exec list --json").arg(&inbox.reference).output().json();
    let logs = daemon.agentd("exec logs --follow").arg(&inbox.reference);
    assert_eq!(services[0]["state"], "running");
    logs.arg(services[0]["id"].as_str().unwrap()).spawn().until_stdout("served\n");

    terminal.command("restore -C").arg(world.directory("terminal")).output().succeeds();
    terminal.attach().until_stdout("24 80\r\n24 80\r\n");

    let checkpoints = awake.call("checkpoints");
    let mut checkpoints = checkpoints.as_array().unwrap().iter();
    let rescued =
        checkpoints.find(|checkpoint| checkpoint["label"] == "unsaved before wake").unwrap();
    let cat = daemon.agentd("exec").arg(&awake.reference).sh("cat text ~/text; true");
    cat.clone().output().has_stdout("saved\n");
    let rollback = awake.command("restore --checkpoint").arg(rescued["id"].as_str().unwrap());
    rollback.output().succeeds();
    cat.output().prints("unsaved\nunsaved\n");
}

fn list_attach_and_wake(store: &str, key: Option<&str>) {
    let world = World::new();
    let fixtures = repository().join("tests/fixtures/format-1");
    world.program("cp").arg("-r").arg(fixtures.join(store)).arg(&world.store).output().succeeds();
    let key = key.map(|key| fixtures.join(key)).unwrap_or_default();
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_KEY_FILE", key));

    let listed = daemon.sessions();
    assert_eq!((listed.len(), listed[0]["state"].as_str()), (1, Some("hibernated")));
    let name = fs::read_dir(&world.store).unwrap().next().unwrap().unwrap().file_name();
    let session = daemon.session(name.to_str().unwrap());
    assert!(session.command("attach --no-follow").output().text().contains("hello from format 1"));
    assert!(session.call("checkpoints").to_string().contains("\"kept\""));
    session.call("verify");

    let woken = world.directory("woken");
    session.command("restore -C").arg(&woken).output().succeeds();
    assert_has_every_kind_of_entry(&woken);

    let retry = session.command("send --idempotency-key first").arg("hello from format 1");
    retry.output().succeeds();
    session.send("hello again");
    let output = session.attach().until_stdout("hello again");
    assert_eq!(output.matches("hello from format 1").count(), 1);
    session.hibernate();
}

fn assert_has_every_kind_of_entry(root: &Path) {
    let read = |name: &str| fs::read_to_string(root.join(name)).unwrap();
    let stat = |name: &str| fs::symlink_metadata(root.join(name)).unwrap();
    assert_eq!(read("nested/text"), "format 1\n");
    assert!(read("chunks") == "line\n".repeat(60_000));
    assert!(read("sparse") == "\0".repeat(1 << 20) + "end\n");
    assert_eq!(stat("hard-link").ino(), stat("nested/text").ino());
    assert_eq!(fs::read_link(root.join("symbolic-link")).unwrap(), Path::new("nested/text"));
    assert!(stat("fifo").file_type().is_fifo());
    assert_eq!((stat("program").mode(), stat("empty").mode()), (0o100_755, 0o040_555));
    assert!(root.join(OsStr::from_bytes(b"not-utf8-\xff")).is_file());
    let mut colour = [0; 4];
    rustix::fs::getxattr(root.join("program"), "user.colour", &mut colour).unwrap();
    assert_eq!(&colour, b"blue");
    for name in ["nested", "nested/text", "symbolic-link", "fifo"] {
        assert_eq!((stat(name).mtime(), stat(name).mtime_nsec()), (1_700_000_000, 123_456_789));
    }
}
