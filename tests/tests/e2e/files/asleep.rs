//! What wakes a session and what keeps it awake.

use super::Rig;

#[test]
fn a_change_wakes_the_session_and_is_in_its_next_checkpoint() {
    let rig = Rig::new();
    let other = rig.world.daemon();
    let elsewhere = |verb| other.agentd(verb).arg(&rig.session.reference).words("note").dir("/");
    elsewhere("fs cat --json").output().is_refused_with(1, "SESSION_OWNED_ELSEWHERE");

    rig.session.call("hibernate --force");
    rig.world.delete_workspace();
    rig.refuses("watch", "SESSION_NOT_RUNNING");
    rig.put("note", "kept").succeeds();
    assert_eq!(rig.world.read("README.md"), "# A project\n");
    rig.session.call("hibernate --force");
    rig.world.delete_workspace();
    elsewhere("fs cat").output().prints("kept");
}

#[test]
fn a_session_that_has_exited_can_be_read_but_not_changed() {
    let rig = Rig::new();
    rig.put("out", "result").succeeds();
    rig.session.call("stop");
    rig.world.delete_workspace();
    rig.fs("cat out").prints("result");
    rig.refuses("rm out", "SESSION_ENDED");
}
