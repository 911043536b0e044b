//! `session patch`, and `session diff --patch`.

use agentd_tests::{Session, World};

use super::{PLANT_PROGRAMS, exec};

/// Each file's mode and checksum, without the repository.
const LIST_FILES: &str = r"find . -name .git -prune -o ! -type d -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort";

fn apply_to_copy(world: &World, session: &Session) {
    let patch = session.command("patch").output();
    let apply = world.program("git").dir(world.workspace.with_file_name("copy")).arg("apply");
    apply.output_from(&patch.succeeds().stdout).succeeds();
}

#[test]
fn a_patch_has_every_change_since_the_start_and_wakes_nothing() {
    let world = World::new();
    world.shell(
        "printf 'build/\n*.lock\n' >.gitignore; seq 100 >moved; touch gone tracked.lock; echo 1 >notes
        git add -f .gitignore moved gone tracked.lock; git commit -qm More
        echo 'not committed' >>README.md; cp -a . ../copy",
    );
    let daemon = world.daemon_with(|serve| serve.words("--keep-checkpoints 1"));
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    exec(&daemon, &session, "git mv moved 'new name'; git rm -q gone; git commit -qm Move");
    session.call("checkpoint");
    exec(
        &daemon,
        &session,
        r#"head -c 5000 /dev/urandom >binary; echo 2 >>README.md; echo 1 >tracked.lock; chmod +x notes
        ln -s /etc/passwd link; touch "$(printf 'odd\n\377')"; echo notes >>.gitignore
        git init -q nested; echo inner >nested/file; mkdir build; echo 1 >build/output"#,
    );
    session.call("hibernate");

    apply_to_copy(&world, &session);
    let expected = world.shell(&format!("rm -r build; {LIST_FILES}"));
    assert_eq!(world.shell(&format!("cd ../copy; {LIST_FILES}")), expected);
    assert_eq!(session.state(), "hibernated");
    assert_eq!(
        world.shell("ls -A ../state-0/sessions ../state-0/workspaces | grep -c hs1 || true"),
        "0\n"
    );
}

#[test]
fn a_patch_obeys_no_setting_or_hook_of_the_agents_and_needs_no_repository() {
    let world = World::new();
    world.shell("cp -a . ../copy");
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.command("patch").output().prints("");
    exec(&daemon, &session, PLANT_PROGRAMS);
    assert!(!world.program("git").words("add -f a.own").output().is_success(), "the control");
    assert!(session.command("patch").output().succeeds().text().contains("+* diff=own"));

    exec(&daemon, &session, "rm -rf .git .gitattributes a.own; echo changed >README.md");
    apply_to_copy(&world, &session);
    assert_eq!(world.read("../copy/README.md"), "changed\n");
}

#[test]
fn a_task_and_a_fork_have_patches_and_a_diff_can_show_contents() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run -p --repository").arg(&world.workspace);
    let task = daemon.session(&run.sh("echo task >new").output().succeeds().reference());
    assert!(task.call("patch")["patch"].as_str().unwrap().ends_with("+task\n"));

    let session = daemon.agentd("run --mode rpc -- cat").detach();
    exec(&daemon, &session, "echo 1 >file");
    let first = session.call("checkpoint")["id"].clone();
    exec(&daemon, &session, "echo 2 >file");
    let fork = daemon.session(session.call("fork")["ref"].as_str().unwrap());
    assert!(
        session.command("diff --patch").output().succeeds().text().ends_with("-1\n+2\n"),
        "{first}"
    );
    exec(&daemon, &fork, "echo 3 >file");
    assert!(fork.command("patch").output().succeeds().text().ends_with("-2\n+3\n"));

    let start = session.call("checkpoints")[0]["id"].clone();
    session.command("delete-checkpoint").arg(start.as_str().unwrap()).output().succeeds();
    session.command("patch --json").output().is_refused_with(1, "CHECKPOINT_NOT_FOUND");
}

#[test]
fn a_patch_applies_to_files_in_lfs_and_in_submodules() {
    let world = World::new();
    world.shell(
        "git init -q ../part; (cd ../part; mkdir build; echo 1 >build/make; git add .; git commit -qm Part)
        git -c protocol.file.allow=always submodule -q add ../part part; echo build/ >.gitignore
        git lfs install --local; git lfs track '*.bin'; seq 1000 >a.bin; touch same.bin
        git add .; git commit -qm More; cp -a . ../copy",
    );
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    exec(&daemon, &session, "seq 2000 >a.bin; seq 5 >b.bin; echo 2 >part/build/make");
    apply_to_copy(&world, &session);
    assert_eq!(world.shell(&format!("cd ../copy; {LIST_FILES}")), world.shell(LIST_FILES));
}
