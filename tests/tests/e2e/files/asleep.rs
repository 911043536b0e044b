//! What wakes a session and what keeps it awake.

use super::Fixture;

#[test]
fn a_change_wakes_the_session_and_is_in_its_next_checkpoint() {
    let fixture = Fixture::new();
    let other = fixture.world.daemon();
    let elsewhere =
        |verb| other.agentd(verb).arg(&fixture.session.reference).words("note").dir("/");
    elsewhere("fs cat --json").output().is_refused_with(1, "SESSION_OWNED_ELSEWHERE");

    fixture.session.call("hibernate --force");
    fixture.world.delete_workspace();
    fixture.refuses("watch", "SESSION_NOT_RUNNING");
    fixture.put("note", "kept").succeeds();
    assert_eq!(fixture.world.read("README.md"), "# A project\n");
    fixture.session.call("hibernate --force");
    fixture.world.delete_workspace();
    elsewhere("fs cat").output().prints("kept");
}

#[test]
fn a_session_that_has_exited_can_be_read_but_not_changed() {
    let fixture = Fixture::new();
    fixture.put("out", "result").succeeds();
    fixture.session.call("stop");
    fixture.world.delete_workspace();
    fixture.fs("cat out").prints("result");
    fixture.refuses("rm out", "SESSION_ENDED");
}
