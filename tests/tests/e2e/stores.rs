//! Sessions in an S3 store.

use agentd_tests::World;

#[test]
fn a_session_in_s3_wakes_on_another_daemon() {
    let world = World::on_s3();
    let first = world.daemon();
    let session = first.agentd("run --mode rpc").sh("cat >>heard").detach();
    session.hibernate();
    first.kill_and_delete_state();
    world.delete_workspace();

    let second = world.daemon();
    assert_eq!(second.sessions().len(), 1);
    session.on(&second).command("restore").dir("/").output().succeeds();
    assert_eq!(world.read("README.md"), "# A project\n");
    assert!(!world.store.exists());
}
