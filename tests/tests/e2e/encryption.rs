//! `--key-file`: what the store shows, and what happens with the wrong key.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_tests::{TreeSnapshot, World, eventually};

fn key_file(world: &World, name: &str) -> PathBuf {
    let path = world.directory(name).join("key");
    world.write(&path, format!("{}\n", blake3::hash(name.as_bytes())));
    path
}

fn contains_bytes(path: &Path, text: &[u8]) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| contains_bytes(&entry.path(), text)),
        Err(_) => {
            fs::read(path).expect("read an object").windows(text.len()).any(|window| window == text)
        }
    }
}

#[test]
fn no_message_name_or_contents_can_be_read_in_an_encrypted_store() {
    // These bytes do not compress, so they are visible in a store that has no key.
    let mut noise = vec![0; 300 << 10];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    for is_encrypted in [false, true] {
        let world = World::new();
        let key = if is_encrypted { key_file(&world, "ours") } else { PathBuf::new() };
        let start = || world.daemon_with(|serve| serve.env("AGENTD_KEY_FILE", &key));
        world.write("private-name", &noise);
        let first = start();
        let session = first.agentd("run --mode rpc -- tail -f private-name -n0").detach();
        session.send("private message");
        session.call("checkpoint --label private-label");
        session.hibernate();
        first.kill_and_delete_state();
        for text in [b"private message", &b"private-label"[..], &noise[150 << 10..][..32]] {
            assert_eq!(
                contains_bytes(&world.store, text),
                !is_encrypted,
                "{}",
                text.escape_ascii()
            );
        }
        assert!(!is_encrypted || !contains_bytes(&world.store, b"private-name"));

        let tree = TreeSnapshot::of(&world.workspace);
        world.delete_workspace();
        let second = start();
        session.on(&second).call("restore");
        tree.assert_is_at(&world.workspace);
    }
}

#[test]
fn a_daemon_does_not_start_with_a_key_that_is_not_the_stores() {
    let world = World::new();
    let ours = key_file(&world, "ours");
    let theirs = key_file(&world, "theirs");
    let early = world.daemon();
    let daemon = world.daemon_with(|serve| serve.arg("--key-file").arg(&ours));
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.hibernate();
    session.on(&early).command("restore --json").output().is_refused_with(1, "KEY_MISMATCH");

    let serve = || world.agentd("serve --store").arg(&world.store);
    serve().output().exits(1).mentions("no key was given");
    serve().arg("--key-file").arg(theirs).output().exits(1).mentions("another key");
    serve().words("--key-file README.md").output().mentions("too short");
}

#[test]
fn an_on_demand_daemon_takes_the_key_from_the_variable() {
    let world = World::new();
    key_file(&world, "ours");
    let run = world.agentd("run --mode rpc --store").arg(&world.store).words("-- cat");
    run.env("AGENTD_KEY_FILE", "../ours/key").detach();
    eventually("the daemon runs", || world.on_demand_daemon().is_some());
    assert!(
        contains_bytes(&world.store, b"AGNTDJ\x01\x01")
            && !contains_bytes(&world.store, b"AGNTDJ\x01\x00")
    );
}

#[test]
fn a_session_cannot_be_given_the_key_file() {
    let world = World::new();
    let key = key_file(&world, "ours");
    let read = |daemon: agentd_tests::Daemon| {
        let run = daemon.agentd("run -p --read").arg(key.parent().unwrap());
        run.words("-- cat").arg(&key).output().text()
    };
    assert_eq!(read(world.daemon()), world.read(&key));
    fs::remove_dir_all(&world.store).unwrap();
    assert_eq!(read(world.daemon_with(|serve| serve.arg("--key-file").arg(&key))), "");
}
