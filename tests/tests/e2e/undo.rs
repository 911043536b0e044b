//! `session undo`, and the checkpoints around a task.

use std::fs;

use agentd_tests::model::answer;
use agentd_tests::{Daemon, Session, TreeSnapshot, World};

fn run_task(daemon: &Daemon, command: &str) -> Session {
    let task = daemon.agentd("run -p").arg(format!("run: {command}")).output();
    daemon.session(&task.succeeds().reference())
}

#[test]
fn a_task_is_undone_with_its_commit_and_redone_by_the_printed_command() {
    let world = World::new();
    let daemon = world.daemon();
    world.write("notes/draft", "not in git");
    let before = TreeSnapshot::of(&world.workspace.join("notes"));
    let git = "git -c user.name=a -c user.email=a@example.com";
    let session = run_task(
        &daemon,
        &format!("rm -r notes; echo new >new; {git} add .; {git} commit -qm work"),
    );
    world.write("mine", "made after the task");

    let said = session.command("undo").output().succeeds().text();
    for part in ["Undid \"run: rm -r notes", "notes/draft", "new", ".git/"] {
        assert!(said.contains(part), "{said}");
    }
    before.assert_is_at(&world.workspace.join("notes"));
    assert_eq!(
        world.shell("git fsck --no-dangling; git log --format=%s; ls"),
        "Start the project\nREADME.md\nmine\nnotes\n"
    );
    session.command("undo --json").output().is_refused(1).mentions("undo");

    let (_, redo) = said.split_once("To redo it: agentd ").unwrap();
    world.write("also-mine", "made after the undo");
    daemon.agentd(redo).output().succeeds();
    assert_eq!(
        world.shell("git log -1 --format=%s; ls"),
        "work\nREADME.md\nalso-mine\nmine\nnew\n"
    );
}

#[test]
fn a_path_that_has_changed_again_is_not_undone_unasked_and_is_never_lost() {
    let world = World::new();
    let daemon = world.daemon();
    let session = run_task(&daemon, "echo agent >README.md; touch other");
    world.write("README.md", "mine\n");
    let tree = TreeSnapshot::of(&world.workspace);
    session
        .command("undo --json")
        .output()
        .is_refused_with(1, "WORKSPACE_CONFLICT")
        .mentions("README.md");
    tree.assert_is_at(&world.workspace);

    let undone = session.call("undo --overwrite");
    assert_eq!(world.read("README.md"), "# A project\n");
    session
        .call(&format!("restore --overwrite --checkpoint {}", undone["savedAs"].as_str().unwrap()));
    tree.assert_is_at(&world.workspace);
}

#[test]
fn a_directory_that_the_turn_made_stays_if_a_later_file_is_in_it() {
    let world = World::new();
    let daemon = world.daemon();
    let session = run_task(&daemon, "mkdir -p a/b empty; touch a/b/agent; chmod 600 README.md");
    world.write("a/mine", "");
    session.call("undo");
    assert_eq!(
        world.shell("find a empty 2>/dev/null || true; stat -c %a README.md"),
        "a\na/mine\n644\n"
    );
}

#[test]
fn paths_that_checkpoints_leave_out_survive_an_undo() {
    let world = World::new();
    let daemon = world.daemon();
    for path in ["cache/file", "src/cache/file", "src/kept"] {
        world.write(path, "dear");
    }
    let task = daemon.agentd("run -p --exclude cache").arg("run: touch src/new").output();
    daemon.session(&task.succeeds().reference()).call("undo");
    assert_eq!(
        world.shell("find cache src -type f | sort"),
        "cache/file\nsrc/cache/file\nsrc/kept\n"
    );
}

#[test]
fn an_undo_and_a_rollback_leave_alone_what_does_not_differ() {
    let world = World::new();
    let daemon = world.daemon();
    world.shell("mkdir -p src/deep docs; echo a >src/deep/a; echo b >src/b; ln src/b docs/link; touch docs/c");
    let tree = TreeSnapshot::of(&world.workspace);
    let inodes = || world.shell("stat -c '%n %i' src src/deep docs docs/c README.md .git");
    let before = inodes();
    let session =
        run_task(&daemon, "echo changed >src/deep/a; rm docs/link; mkdir new; touch new/file");
    let after_task = TreeSnapshot::of(&world.workspace);

    let undone = session.call("undo");
    tree.assert_is_at(&world.workspace);
    assert_eq!(inodes(), before);
    session
        .call(&format!("restore --overwrite --checkpoint {}", undone["savedAs"].as_str().unwrap()));
    after_task.assert_is_at(&world.workspace);
    assert_eq!(inodes(), before);
}

#[test]
fn turns_are_undone_one_by_one_in_a_lost_workspace() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    for number in 1..=2 {
        session.ask(&format!("run: echo {number} >>log"));
    }
    session.call("hibernate");
    world.delete_workspace();
    fs::create_dir(&world.workspace).unwrap();
    assert_eq!(session.call("undo")["message"], "run: echo 2 >>log");
    assert_eq!(world.read("log"), "1\n");
    assert_eq!(session.call("undo")["message"], "run: echo 1 >>log");
    assert_eq!(world.shell("ls"), "README.md\n");
    for _ in 0..2 {
        session.call("undo --redo");
    }
    session.command("undo --redo").output().is_refused(1).mentions("no turn has been undone");
    assert_eq!(world.read("log"), "1\n2\n");
    assert_eq!(session.ask("hello"), answer("hello", 2));
}

#[test]
fn a_busy_session_a_plain_command_and_an_unstored_task_have_nothing_to_undo() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.agentd("run -p --no-session hello").output().succeeds();
    assert_eq!(world.stored_text(), "");
    let plain = daemon.session(&daemon.agentd("run -p -- touch file").output().reference());
    plain.command("undo").output().is_refused(1);
    assert!(world.workspace.join("file").exists());

    let session = daemon.agentd("run --mode rpc").detach();
    session.ask("hello");
    session.send("stall");
    world.model.request_for("stall");
    session.command("undo --json").output().is_refused_with(1, "SESSION_BUSY");
}
