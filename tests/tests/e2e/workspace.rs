//! A wake or a `destroy` never loses what the user has in their own directory.

use std::fs;

use agentd_tests::{Daemon, Session, TreeSnapshot, World};

fn sleeping_session(daemon: &Daemon) -> Session {
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.hibernate();
    session
}

/// Puts another directory where the workspace was.
fn replace_workspace(world: &World) {
    fs::rename(&world.workspace, world.directory("moved")).expect("move the workspace");
    world.write("thesis", "the only copy");
}

#[test]
fn a_wake_in_the_users_own_directory_keeps_their_edits() {
    let world = World::new();
    let daemon = world.daemon();
    let session = sleeping_session(&daemon);
    for (waker, edit) in [(&daemon, "rm README.md"), (&world.daemon(), "echo more >> notes")] {
        world.shell(&format!("echo mine >> notes; {edit}"));
        let edited = TreeSnapshot::of(&world.workspace);

        session.on(waker).ask("wake");
        edited.assert_is_at(&world.workspace);
        session.on(waker).hibernate();
    }
}

#[test]
fn a_wake_fills_an_empty_directory() {
    let world = World::new();
    let daemon = world.daemon();
    let session = sleeping_session(&daemon);
    let before = TreeSnapshot::of(&world.workspace);
    world.delete_workspace();
    world.directory("workspace");

    session.ask("wake");
    before.assert_is_at(&world.workspace);
}

#[test]
fn a_wake_into_another_directory_is_refused_and_the_message_waits_for_a_restore_elsewhere() {
    let world = World::new();
    let daemon = world.daemon();
    let session = sleeping_session(&daemon);
    let saved = TreeSnapshot::of(&world.workspace);
    replace_workspace(&world);
    let theirs = TreeSnapshot::of(&world.workspace);

    session.command("send queued --wait --json").output().is_refused_with(1, "WORKSPACE_CONFLICT");
    let inspected = session.call("inspect");
    assert_eq!(inspected["state"], "hibernated");
    assert_eq!(inspected["pendingMessages"], 1);

    let elsewhere = world.directory("elsewhere");
    session.command("restore -C").arg(&elsewhere).output().succeeds();
    assert_eq!(session.attach().until_stdout("queued\n"), "queued\n");
    assert_eq!(session.call("inspect")["workspace"], elsewhere.to_str().unwrap());
    saved.assert_is_at(&elsewhere);
    theirs.assert_is_at(&world.workspace);
}

#[test]
fn a_conversation_continues_in_a_workspace_at_another_path() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask("hello");
    session.hibernate();
    world.delete_workspace();

    let elsewhere = world.directory("elsewhere");
    session.command("restore -C").arg(&elsewhere).output().succeeds();
    assert_eq!(session.ask("recall"), "hello");
    assert!(session.ask("run: pwd").ends_with(elsewhere.to_str().unwrap()));
}

#[test]
fn overwrite_saves_the_other_directory_and_then_replaces_it() {
    let world = World::new();
    let daemon = world.daemon();
    let session = sleeping_session(&daemon);
    let saved = TreeSnapshot::of(&world.workspace);
    replace_workspace(&world);
    world.shell("head -c 1000000 /dev/urandom > data");

    session.command("restore --json").output().is_refused_with(1, "WORKSPACE_CONFLICT");
    session.command("restore --overwrite").output().succeeds();
    saved.assert_is_at(&world.workspace);

    let usage = world.program("du").arg("-sb").arg(&world.store).output().text();
    let stored: u64 = usage.split('\t').next().unwrap().parse().unwrap();
    assert!(stored > 1_000_000, "the store is too small to hold what was replaced: {usage}");
}

#[test]
fn destroy_keeps_a_user_workspace() {
    let world = World::new();
    let daemon = world.daemon();
    let asleep = sleeping_session(&daemon);
    let awake = daemon.agentd("run --mode rpc -- cat").detach();
    world.write("notes", "mine");
    let before = TreeSnapshot::of(&world.workspace);

    for session in [asleep, awake] {
        session.command("destroy").output().succeeds();
        before.assert_is_at(&world.workspace);
    }
}

#[test]
fn dir_chooses_the_workspace_and_cwd_where_the_agent_starts() {
    let world = World::new();
    let daemon = world.daemon();
    let start = world.directory("other").join("sub");
    fs::create_dir(&start).unwrap();
    let run = daemon.agentd("run -p -C ../other --cwd sub").sh("touch ../made && pwd");
    run.output().prints(format!("{}\n", start.display()));
}
