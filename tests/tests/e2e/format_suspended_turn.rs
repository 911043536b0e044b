//! A store whose session sleeps in a turn still opens. `tests/fixtures/suspended-turn/make` says what it
//! holds.

use agentd_tests::{World, repository};

#[test]
fn its_approval_is_still_open_and_its_turn_goes_on() {
    let world = World::new();
    let fixture = repository().join("tests/fixtures/suspended-turn/store");
    world.program("cp").arg("-r").arg(fixture).arg(&world.store).output().succeeds();
    let daemon = world.daemon();
    let listed = &daemon.sessions()[0];
    assert!(listed["approvals"][0]["detail"].as_str().unwrap().contains("n=2"), "{listed}");
    let session = daemon.session(listed["ref"].as_str().unwrap());
    session.call("verify");

    let directory = world.directory("woken");
    session.command("restore -C").arg(&directory).output().succeeds();
    session.call("approve");
    assert_eq!(session.events().until("messageRetired")["outcome"], "done");
    assert_eq!(world.read(directory.join("log")), "1\n2\n");
}
