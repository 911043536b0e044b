//! Policy files, `--run-as` across a wake, and `agentd doctor`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use agentd_tests::World;
use nix::unistd::geteuid;

#[test]
fn a_policy_file_reads_the_same_however_it_was_saved_and_flags_add_to_it() {
    let world = World::new();
    let daemon = world.daemon();
    let corpus = world.directory("corpus");
    let output = world.directory("output");
    world.write(corpus.join("page"), "text\n");
    let clean = format!("read = [{corpus:?}]\n\n[limits]\nopen_files = 77\n");
    let page = corpus.join("page");
    let copy = output.join("copy");
    let script = format!("cp {page:?} {copy:?} && ! touch {page:?}.new 2>/dev/null && ulimit -n");

    for text in [clean.clone(), format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n"))] {
        world.write("policy.toml", text);
        for command in [daemon.agentd("run -p"), world.sandbox_exec("")] {
            let command = command.words("--policy policy.toml --write").arg(&output);
            command.clone().sh(&script).output().prints("77\n");
            command.words("--max-open-files 99").sh(&script).output().prints("99\n");
        }
    }
    daemon.agentd("run -p --write").arg(&output).sh(&script).output().exits(1);
}

#[test]
fn a_misspelt_policy_key_is_named() {
    let world = World::new();
    let daemon = world.daemon();
    for (text, key) in [("\nnetwrok = 'off'", "netwrok"), ("[limits]\nprocess = 3", "process")] {
        world.write("policy.toml", text);
        for command in [daemon.agentd("run -p"), world.sandbox_exec("")] {
            let output = command.words("--json --policy policy.toml -- true").output();
            output.is_refused_with(1, "INVALID_ARGUMENT").mentions(key).mentions("line 2");
        }
    }
    assert!(daemon.sessions().is_empty());
}

#[test]
fn a_session_run_as_another_user_owns_its_files_after_a_wake() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run --mode rpc --run-as 12345:12345");
    if !geteuid().is_root() {
        run.sh("true").output().is_refused(1).mentions("root");
        return;
    }
    fs::set_permissions(world.workspace.parent().unwrap(), fs::Permissions::from_mode(0o755))
        .unwrap();
    world.shell("chown -R 12345:12345 .");
    let session = run.words("-- sh").detach();
    let attach = session.attach();
    session.ask(
        "mkdir d; echo a > d/f; chmod 4700 d/f; ln -s f d/l; mkfifo d/p; echo a > ~/f; echo made",
    );
    attach.until_stdout("made");
    session.call("hibernate");
    world.delete_workspace();

    session.ask("echo b >> d/f && echo b >> ~/f && touch new ~/new && echo wrote as $(id -u)");
    attach.until_stdout("wrote as 12345");
    for path in ["", "README.md", "d", "d/f", "d/l", "d/p"] {
        let found = fs::symlink_metadata(world.workspace.join(path)).unwrap();
        assert_eq!((found.uid(), found.gid()), (12345, 12345), "{path}");
    }
}

#[test]
fn doctor_reports_what_a_session_gets() {
    let world = World::new();
    let daemon = world.daemon();
    // `doctor` tries a workspace that has no repository, and the report says whether a repository
    // is protected.
    world.shell("rm -rf .git");
    for policy in ["--namespaces off", "--namespaces on --network off"] {
        let doctor = daemon.agentd("doctor --json").words(policy).output().json();
        let run = daemon.agentd("run -p").words(policy).sh("true").output();
        let session = daemon.session(&run.succeeds().reference()).call("inspect");
        assert_eq!(doctor["confinement"], session["confinement"]);
        assert!(
            doctor["checks"].as_array().unwrap().iter().all(|check| check["failure"].is_null())
        );
    }
    for directory in ["sessions", "workspaces"] {
        assert_eq!(fs::read_dir(daemon.state_dir.join(directory)).unwrap().count(), 0);
    }
}

#[test]
fn doctor_fails_with_the_fix_where_no_session_could_start() {
    let world = World::new();
    let daemon = world.daemon_with(|serve| serve.env("AGENTD_LANDLOCK_ABI", "0"));
    let text = daemon.agentd("doctor").output().exits(1).text();
    for expected in ["CONFINEMENT_UNAVAILABLE", "--no-sandbox", "file-writes", "unavailable"] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}
