//! A session's history: rollback, forks, differences, exports, verification and retention.

use std::fs;
use std::path::{Path, PathBuf};

use agentd_tests::model::{self, TOOL_REPORT};
use agentd_tests::{
    Daemon, Invocation, Session, Signal, TreeSnapshot, World, binaries, eventually,
};
use serde_json::{Value, json};

use crate::UNTIL_GO;

const FIRST: &str = "run: echo one > file";
const SECOND: &str = "run: echo two > file; touch later";

fn text(value: &Value) -> String {
    value.as_str().expect("a string").to_owned()
}

fn checkpoint(session: &Session, options: &str) -> String {
    text(&session.call(&format!("checkpoint {options}"))["id"])
}

fn checkpoints(session: &Session) -> Vec<Value> {
    session.call("checkpoints").as_array().expect("an array").clone()
}

fn fork(daemon: &Daemon, command: Invocation) -> Session {
    daemon.session(&text(&command.arg("--json").output().json()["ref"]))
}

/// A session whose agent does nothing, for tests of the files alone.
fn quiet_session(daemon: &Daemon) -> Session {
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.events().until_state("idle");
    session
}

/// The size and path of each pack of the store, largest last.
fn packs(world: &World) -> Vec<(u64, PathBuf)> {
    let find = world.program("find").arg(&world.store).words("-name *.pack").output();
    let sized = |path: &str| Some((fs::metadata(path).ok()?.len(), path.into()));
    let mut packs: Vec<_> = find.text().lines().filter_map(sized).collect();
    packs.sort();
    packs
}

/// Runs a script on a terminal of its own, whose screen is the invocation's stdout.
fn on_a_terminal(world: &World, daemon: &Daemon, script: &str) -> Invocation {
    let wrapper = world.program("sh").arg("-c").arg(r#"exec script -qec "$SCRIPT" /dev/null"#);
    let invocation = daemon.agentd("").under(&wrapper).env("SCRIPT", script);
    invocation.env("AGENTD", binaries().join("agentd")).env("TERM", "xterm")
}

#[test]
fn a_rollback_takes_files_and_conversation_together_and_can_be_rolled_back() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask(FIRST);
    let early = checkpoint(&session, "");
    let early_tree = TreeSnapshot::of(&world.workspace);
    session.ask(SECOND);
    world.write("by-hand", "in no checkpoint yet");
    let late_tree = TreeSnapshot::of(&world.workspace);

    let unasked = session.command(&format!("restore --json --checkpoint {early}")).output();
    unasked.is_refused_with(1, "WORKSPACE_CONFLICT");
    late_tree.assert_is_at(&world.workspace);

    session.call(&format!("restore --overwrite --checkpoint {early}"));
    early_tree.assert_is_at(&world.workspace);
    assert_eq!(session.ask("recall"), FIRST);

    let left = checkpoints(&session)
        .into_iter()
        .rfind(|checkpoint| checkpoint["label"].is_string())
        .unwrap();
    session.call(&format!("restore --overwrite --checkpoint {}", text(&left["id"])));
    late_tree.assert_is_at(&world.workspace);
    assert_eq!(session.ask("recall"), format!("{FIRST}\n{SECOND}"));
}

#[test]
fn a_new_conversation_keeps_the_files() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask(FIRST);
    let tree = TreeSnapshot::of(&world.workspace);

    session.call("restore --new-conversation");
    tree.assert_is_at(&world.workspace);
    assert_eq!(session.ask("hello"), model::answer("hello", 0));
    session.hibernate();
    assert_eq!(session.ask("recall"), "hello");
}

#[test]
fn forks_go_their_own_way_and_outlive_their_source() {
    let world = World::new();
    let daemon = world.daemon();
    let source = daemon.agentd("run --mode rpc").detach();
    source.ask(FIRST);
    let early = checkpoint(&source, "");
    let early_tree = TreeSnapshot::of(&world.workspace);
    source.ask(SECOND);

    let directory = world.directory("fork");
    let old = source.command(&format!("fork --checkpoint {early} -C")).arg(&directory);
    let old = fork(&daemon, old);
    let new = fork(&daemon, source.command("fork"));
    early_tree.assert_is_at(&directory);
    let occupied = source.command("fork --json -C").arg(&directory).output();
    occupied.is_refused_with(1, "WORKSPACE_CONFLICT");
    assert_eq!(daemon.sessions().len(), 3);

    source.call("destroy");
    assert_eq!(new.call("verify")["checkpoints"], 1);
    assert_eq!(old.ask("recall"), FIRST);
    assert_eq!(new.ask("recall"), format!("{FIRST}\n{SECOND}"));
    assert_eq!(new.ask("run: cat file; echo mine > file").trim(), format!("{TOOL_REPORT}two"));
    assert_eq!([world.read("file"), world.read(directory.join("file"))], ["two\n", "one\n"]);
}

#[test]
fn retention_keeps_the_first_the_labelled_and_the_last_and_reclaims_the_rest() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.words("--keep-checkpoints 2"));
    let session = quiet_session(&daemon);
    let labelled = checkpoint(&session, "--label keep");
    let first = text(&checkpoints(&session)[0]["id"]);
    let turn = |_| {
        world.shell("head -c 1000000 /dev/urandom > noise");
        checkpoint(&session, "")
    };
    let taken: Vec<_> = (0..12).map(turn).collect();

    let kept: Vec<_> =
        checkpoints(&session).iter().map(|checkpoint| text(&checkpoint["id"])).collect();
    assert_eq!(kept, [&first, &labelled, &taken[10], &taken[11]].map(String::as_str));
    assert!(session.command("checkpoints").output().succeeds().text().contains("keep"));
    let stored = || packs(&world).iter().map(|(size, _)| size).sum::<u64>();
    eventually("the dropped checkpoints are collected", || stored() < 5_000_000);
    assert_eq!(session.call("verify")["checkpoints"], 4);
    for verb in ["restore --overwrite", "fork", "export -o -"] {
        let command = session.command(&format!("{verb} --checkpoint {}", taken[0]));
        command.output().is_refused(1).mentions("CHECKPOINT_NOT_FOUND");
    }
    assert_eq!(session.state(), "idle");
}

#[test]
fn a_diff_lists_what_changed_and_escapes_names() {
    let world = World::new();
    let daemon = world.daemon();
    let session = quiet_session(&daemon);
    let from = checkpoint(&session, "");
    world.write("README.md", "# Edited\n");
    world.write("new\n\x1b[2J", "four");
    let to = checkpoint(&session, "");

    let listed = "modified  README.md\nadded     new\\n\\u{1b}[2J\n";
    session.command("diff").output().prints(listed);
    session.command(&format!("diff {to} {to}")).output().prints("");
    let changes = json!([
        {"path": "README.md", "kind": "modified", "directory": false, "size": 12},
        {"path": "new\n\x1b[2J", "kind": "removed", "directory": false, "size": 4},
    ]);
    let backwards = session.call(&format!("diff {to} {from}"));
    assert_eq!(backwards, json!({"from": to, "to": from, "changes": changes}));
    session.command("diff --json nonsense").output().is_refused_with(1, "CHECKPOINT_NOT_FOUND");
}

#[test]
fn an_export_is_a_tar_of_the_workspace() {
    let world = World::new();
    let daemon = world.daemon();
    let session = quiet_session(&daemon);
    world.shell("head -c 3000000 /dev/urandom > noise; ln noise link; ln -s noise symlink");
    let archive = world.home.join("work.tar");
    let out = world.directory("out");

    let exported = session.command("export --json -o").arg(&archive).output().json();
    world.program("tar").arg("-xpf").arg(&archive).dir(&out).output().succeeds();
    TreeSnapshot::of(&world.workspace).assert_is_at(&out);
    let piped = format!("export -o - --checkpoint {}", text(&exported["checkpoint"]));
    session.command(&piped).output().prints(fs::read(archive).unwrap());

    session.command("export --json -o -").output().is_refused_with(1, "INVALID_ARGUMENT");
    session.command("export -o").arg(&out).output().is_refused(1).mentions("regular file");
    let script = format!("$AGENTD session export {} -o -", session.reference);
    let screen = on_a_terminal(&world, &daemon, &script).spawn().finish();
    assert!(screen.exits(1).text().contains("terminal"), "{screen}");
}

#[test]
fn damage_is_named_also_in_a_fork_and_leaves_no_export() {
    let world = World::new();
    let daemon = world.daemon();
    world.shell("head -c 3000000 /dev/urandom > noise");
    let session = quiet_session(&daemon);
    session.hibernate();
    session.command("verify").output().succeeds();

    let (_, pack) = packs(&world).pop().unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    bytes[1_500_000] ^= 1;
    fs::write(&pack, bytes).unwrap();
    let name = pack.file_name().unwrap().to_str().unwrap();
    let out = world.directory("out");
    // A fork reads no contents, and shares the damaged pack.
    let fork = daemon.session(session.command("fork").output().succeeds().text().trim());
    for session in [session, fork] {
        for command in ["verify", "export -o work.tar"] {
            let output = session.command(command).arg("--json").dir(&out).output();
            output.is_refused_with(1, "CHECKPOINT_CORRUPT").mentions(name);
        }
    }
    assert!(is_empty(&out));
}

#[test]
fn an_interrupted_export_leaves_no_file() {
    let world = World::new();
    let daemon = world.daemon();
    let session = quiet_session(&daemon);
    let out = world.directory("out");
    nix::sys::signal::kill(daemon.pid(), Signal::SIGSTOP).unwrap();
    let export = session.command("export -o work.tar").dir(&out).spawn();
    eventually("the export has begun", || !is_empty(&out));
    export.signal(Signal::SIGINT);
    export.finish().exits(130);
    nix::sys::signal::kill(daemon.pid(), Signal::SIGCONT).unwrap();
    assert!(is_empty(&out));
}

fn is_empty(directory: &Path) -> bool {
    directory.read_dir().expect("read a directory").next().is_none()
}

#[test]
fn a_terminal_shows_a_bar_during_a_long_operation_and_clears_it() {
    let world = World::new();
    let daemon = world.daemon();
    world.shell("head -c 64M /dev/zero > large");
    let session = quiet_session(&daemon);
    let id = checkpoint(&session, "");

    // The export cannot end before its reader starts.
    let export = format!("$AGENTD session export {} --checkpoint {id} -o -", session.reference);
    let script = format!("{export} | {{ {UNTIL_GO}; cat > /dev/null; }}");
    let terminal = on_a_terminal(&world, &daemon, &script).spawn();
    assert!(!terminal.until_stdout("/64.").contains("0 B/0 B"));
    terminal.until_stdout("export [");
    world.write("go", "");
    let screen = terminal.finish();
    assert!(screen.succeeds().text().ends_with("\x1b[2K"), "{:?}", screen.text());

    let piped = session.command(&format!("export --checkpoint {id} -o -")).output();
    assert!(piped.succeeds().stderr.is_empty());
}
