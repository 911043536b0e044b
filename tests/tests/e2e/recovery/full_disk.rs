//! A disk that is full for a while costs no message and no conversation.

use std::fs;
use std::path::PathBuf;

use agentd_tests::{World, eventually};

/// The disk has room for two copies of the private home, which a restore needs.
const DISK_BYTES: usize = 16 << 20;

#[test]
fn a_turn_in_which_pi_cannot_write_its_conversation_starts_again_from_the_resume_checkpoint() {
    let world = World::new();
    let state = "state-0";
    let sessions = "state-0/sessions";
    let mount = format!("mount -t tmpfs -o size={DISK_BYTES} small {sessions}");
    let script = format!(r#"mkdir -m 700 {state} {sessions} && {mount} && exec "$@""#);
    let small = world.program("unshare").words("-Urm sh -c").arg(script).arg("sh");
    let daemon = world.daemon_with(|serve| serve.under(&small));
    let disk = PathBuf::from(format!("/proc/{}/cwd/{sessions}", daemon.pid()));
    let session = daemon.agentd("run --mode rpc").detach();
    session.ask("first");
    let conversations = disk.join(&session.reference).join("home/.pi/agent/sessions");
    let conversation = fs::read_dir(conversations).unwrap().next().unwrap().unwrap().path();
    let size = || conversation.metadata().unwrap().len();

    fs::write(disk.join("filler"), vec![1; DISK_BYTES]).unwrap_err();
    // This is more than a page, and less than the pipe holds. The daemon does not read the pipe
    // while the event log has no room.
    let long = "x".repeat(5000);
    session.send(&long);
    eventually("pi has filled the last page of its file", || size() % 4096 == 0);
    fs::remove_file(disk.join("filler")).unwrap();

    session.ask("last");
    session.call("hibernate");
    assert!(session.ask("recall") == format!("first\n{long}\nlast"));
    let causes: Vec<_> =
        session.history_of("exited").iter().map(|event| event["cause"].clone()).collect();
    assert_eq!(causes, ["it ran out of disk space in a turn"]);
}
