//! A store with a template, and with a fork whose parent is destroyed, still opens.
//! `tests/fixtures/layers/make` says what it holds.

use agentd_tests::{World, repository};

#[test]
fn its_template_and_its_fork_are_whole_and_their_pins_are_understood() {
    let world = World::new();
    let fixture = repository().join("tests/fixtures/layers/store");
    world.program("cp").arg("-r").arg(fixture).arg(&world.store).output().succeeds();
    let daemon = world.daemon();
    assert_eq!(daemon.sessions().len(), 1);
    daemon
        .agentd("run -p --no-session --template web -- cat from-template")
        .output()
        .prints("template\n");
    daemon.agentd("template delete web").output().succeeds();

    let fork = daemon.session("hs1_fork");
    fork.call("verify");
    daemon
        .agentd("exec hs1_fork -- cat from-template from-parent")
        .output()
        .prints("template\nparent\n");
    fork.call("destroy");
    assert_eq!(world.shell(&format!("find {:?} -path '*/data/*'", world.store)), "");
}
