//! Versioned agents: `@slug` and its revisions.

use std::path::PathBuf;

use agentd_tests::{Daemon, Output, World};
use serde_json::Value;

use super::assert_prompted;

/// A daemon with three revisions of `triage`, and their directory.
fn with_triage(world: &World) -> (Daemon, PathBuf) {
    let agents = world.directory("agents");
    let environments = world.directory("environments");
    let triage = agents.join("triage");
    for number in 1..=3 {
        let text = format!("---\nmode: print\n---\nThis is revision {number}.\n");
        world.write(triage.join(format!("v{number}.md")), text);
    }
    world.write(triage.join("active.toml"), "default = 1\nstaging = 2\n");
    world.write(environments.join("staging.env"), "PLACE=staging\n");
    let daemon = world.daemon_with(|serve| {
        serve.arg("--agents-dir").arg(agents).arg("--env-dir").arg(environments)
    });
    (daemon, triage)
}

fn receipt(run: &Output) -> Value {
    let line = run.succeeds().stderr.split(|&byte| byte == b'\n').next().unwrap_or_default();
    serde_json::from_slice(line).unwrap_or_else(|_| panic!("no receipt from {run}"))
}

#[test]
fn the_revision_is_the_active_one_unless_one_is_named() {
    let world = World::new();
    let (daemon, _) = with_triage(&world);
    let choices =
        [("@triage", 1), ("@triage --env staging", 2), ("@triage:v2", 2), ("@triage:latest", 3)];
    for (choice, number) in choices {
        let task = format!("as {choice}");
        let receipt = receipt(&daemon.agentd("run").words(choice).arg(&task).output());
        assert_eq!(receipt["agent"], format!("triage:v{number}"));
        assert_eq!(receipt["mode"], "print");
        assert_prompted(&world, &task, &format!("This is revision {number}."));
    }
}

#[test]
fn what_a_versioned_agent_cannot_do_is_refused() {
    let world = World::new();
    let (daemon, _) = with_triage(&world);
    daemon.agentd("run @nobody hello").output().is_refused(1).mentions("triage");
    daemon.agentd("run @triage:v9 hello").output().is_refused(1).mentions("v9");
    assert!(daemon.sessions().is_empty());

    let session = daemon.agentd("run @triage stall").detach();
    let send = session.command("send more --json").output();
    send.is_refused_with(1, "SESSION_NOT_INTERACTIVE");
}

#[test]
fn a_woken_session_keeps_its_revision() {
    let world = World::new();
    let (daemon, triage) = with_triage(&world);
    let run = daemon.agentd("run @triage --rpc --detach").output();
    let receipt = receipt(&run);
    let session = daemon.session(run.text().trim());
    assert_eq!(receipt["ref"], session.reference);
    assert_eq!(receipt["mode"], "rpc");
    assert_eq!(receipt["sandbox"].as_str().unwrap(), session.call("inspect")["owner"]);
    session.ask("before");
    session.hibernate();

    world.write(triage.join("active.toml"), "default = 3\n");
    world.write(triage.join("v1.md"), "This was rewritten.");
    session.ask("after");
    assert_prompted(&world, "after", "This is revision 1.");
    assert_eq!(session.call("inspect")["agent"], "triage:v1");
}
