//! The whole path: run confined, sleep, lose the sandbox, wake in a fresh one.

use std::fs;

use agentd_tests::{TreeSnapshot, World, binaries, model, repository};

#[test]
fn a_session_survives_the_loss_of_its_sandbox() {
    let world = World::new();
    world.shell(
        "mkdir -p src/empty; echo 'exit 0' > src/tool; chmod 750 src/tool; ln src/tool hard-link
         ln -s src/tool link; ln -s nowhere dangling; touch -d @1234567890.123456789 src/tool
         head -c 300000 /dev/urandom > blob; chmod 400 blob",
    );
    let edit = "run: echo 'A line by the agent.' >> README.md";
    let escape = format!("run: echo escaped > '{}' || echo refused", world.canary.display());

    let first = world.daemon();
    let session = first.agentd("run --mode rpc --idle-timeout 2s").detach();
    session.ask(edit);
    assert_eq!(world.read("README.md"), "# A project\nA line by the agent.\n");
    assert!(session.ask(&escape).contains("refused"));
    assert_eq!(world.read(&world.canary), World::CANARY);

    let mut events = session.events();
    events.until("messageRetired");
    events.until("messageRetired");
    events.until_state("hibernated");
    first.until_no_children();
    let before = TreeSnapshot::of(&world.workspace);
    first.kill_and_delete_state();
    world.delete_workspace();

    let second = world.daemon();
    let reply = session.on(&second).command("send --wait").arg("Still there?").output();
    reply.prints(model::answer("Still there?", 2) + "\n");
    assert_eq!(world.model.request_for("Still there?").earlier, [edit, &escape]);
    before.assert_is_at(&world.workspace);
    assert_eq!(world.shell("git fsck; git diff --name-only"), "README.md\n");

    // The control: only confinement kept the agent from the canary.
    second.agentd("run -p --no-sandbox").arg(&escape).output().succeeds();
    assert_eq!(world.read(&world.canary), "escaped\n");
}

#[test]
fn the_demo_shows_that_nothing_is_lost_and_cleans_up() {
    let world = World::new();
    let scratch = world.directory("scratch");
    let home = TreeSnapshot::of(&world.home);

    let demo = world.program(repository().join("scripts/demo"));
    let output = demo.env("AGENTD_BIN_DIR", binaries()).env("TMPDIR", &scratch).output();

    assert!(output.succeeds().text().contains("Nothing was lost"), "{output}");
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
    home.assert_is_at(&world.home);
}
