//! What `--repository` fetches, and the commands of `--setup` and `--on-wake`.

use agentd_tests::World;

use super::{Hosted, exec};

#[test]
fn a_clone_takes_a_tag_a_commit_a_depth_and_private_submodules() {
    let world = World::new();
    let first = world.shell("git tag v1; git rev-parse HEAD");
    world.shell("git commit -q --allow-empty -m Second; git commit -q --allow-empty -m Third");
    let hosted = Hosted::new(&world);
    let bare = hosted.bare.display();
    world.shell(&format!(
        r#"git clone -q --bare . {bare}-part; git -C {bare} config uploadpack.allowAnySHA1InWant true
        printf '[submodule "part"]\npath = part\nurl = ../project-part\n' >.gitmodules; git add .
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),part; git commit -qm Fourth
        git push -q {bare} main"#
    ));
    let script = "git log --format=%s; ls part 2>/dev/null || true";
    for (options, expected) in [
        ("--branch v1", "Start the project\n"),
        (&format!("--commit {}", &first[..8]), "Start the project\n"),
        (&format!("--depth 1 --commit {first}"), "Start the project\n"),
        ("--depth 2", "Fourth\nThird\n"),
        ("--depth 1 --submodules", "Fourth\nREADME.md\n"),
    ] {
        hosted.run("-p").words(options).sh(script).output().prints(expected);
    }
    for (options, code) in
        [("--commit abcdef12", "REPOSITORY_INACCESSIBLE"), ("--commit main", "INVALID_ARGUMENT")]
    {
        hosted.run("-p --json").words(options).words("-- true").output().is_refused_with(1, code);
    }
    hosted
        .daemon
        .agentd("run -p --depth 1 -- true")
        .output()
        .is_refused(1)
        .mentions("--repository");
}

#[test]
fn a_clone_fetches_the_files_in_lfs_if_it_is_asked_to() {
    let world = World::new();
    world.shell("git lfs install --local; git lfs track '*.bin'; seq 1000 >a.bin; git add .; git commit -qm Data");
    let daemon = world.daemon();
    for (options, expected) in [("", "3\n"), ("--lfs", "1000\n")] {
        let run = daemon.agentd("run -p --repository").arg(&world.workspace).words(options);
        run.sh("wc -l <a.bin").output().prints(expected);
    }
}

#[test]
fn the_setup_runs_once_before_the_first_checkpoint_and_the_other_command_at_each_wake() {
    let world = World::new();
    let daemon = world.daemon();
    let escape = format!("echo changed >{} || true", world.canary.display());
    let run = daemon.agentd("run --mode rpc --setup").arg(format!("echo setup >>log; {escape}"));
    let run =
        run.arg("--on-wake").arg("echo wake >>~/log; [ ! -e ~/fail ] || { echo broken; exit 3; }");
    let session = run.sh("echo agent >>~/log; exec cat").detach();
    session.command("patch").output().prints("");
    for _ in 0..2 {
        session.call("hibernate");
        session.call("restore");
    }
    let script = "until [ $(wc -l <~/log) = 5 ]; do sleep 0.05; done; cat log ~/log; touch ~/fail";
    assert_eq!(exec(&daemon, &session, script), "setup\nagent\nwake\nagent\nwake\nagent\n");
    assert_eq!(world.read(&world.canary), World::CANARY);

    session.call("hibernate");
    let warning = session.call("restore")["warnings"][0].clone();
    assert_eq!(warning, "the --on-wake command ended with status 3, after writing \"broken\"");
}

#[test]
fn a_setup_that_fails_gives_its_output_and_leaves_no_session() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run --mode rpc --detach --repository").arg(&world.workspace);
    let output = run.arg("--setup").arg("seq 100000; echo no compiler >&2; exit 2").output();
    output.is_refused_with(1, "SETUP_FAILED").mentions("status 2").mentions("no compiler");
    assert_eq!(daemon.sessions().len(), 0);
    daemon.until_no_children();
}
