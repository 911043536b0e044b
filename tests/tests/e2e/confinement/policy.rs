//! What a policy lets a session read and write, and that it is enforced or refused.

use std::fs;

use agentd_tests::{Daemon, Invocation, TreeSnapshot, World};

/// Prints whether the action worked, so that a refusal to start is not mistaken for a denial.
fn attempt(action: &str) -> String {
    format!("if ({action}) > /dev/null; then echo allowed; else echo denied; fi")
}

#[track_caller]
fn assert_denied(launcher: &Invocation, action: &str) {
    launcher.clone().sh(attempt(action)).output().prints("denied\n");
    launcher.clone().arg("--no-sandbox").sh(attempt(action)).output().prints("allowed\n");
}

/// A run with the default policy, and one held to the base tier.
fn runs(daemon: &Daemon) -> [Invocation; 2] {
    [daemon.agentd("run -p"), daemon.agentd("run -p --namespaces off")]
}

fn without_landlock(world: &World) -> Daemon {
    world.daemon_with(|serve| serve.env("AGENTD_LANDLOCK_ABI", "0"))
}

#[test]
fn the_agent_can_write_its_workspace_private_home_and_temporary_directory() {
    let world = World::new();
    let daemon = world.daemon();
    let home = TreeSnapshot::of(&world.home);
    let script = r#"echo 1 > file; echo 2 > ~/file; echo 3 > "$TMPDIR/other"
                    cat file ~/file "$TMPDIR/other""#;
    for run in runs(&daemon) {
        run.sh(script).output().prints("1\n2\n3\n");
    }
    assert_eq!(world.read("file"), "1\n");
    home.assert_is_at(&world.home);
}

#[test]
fn ordinary_work_succeeds_and_confinement_leaves_no_trace() {
    let world = World::new();
    let daemon = world.daemon();
    let script = "set -e; mkdir a b; touch a/f; mv a/f b; ln b/f a; rm -r a b
                  echo > /dev/null; echo > /dev/stderr; git status --porcelain";
    for run in runs(&daemon) {
        run.sh(script).output().prints("");
    }
    assert_eq!(world.shell("git status --porcelain --ignored"), "");
}

#[test]
fn the_agent_and_all_that_it_starts_cannot_write_outside() {
    let world = World::new();
    let daemon = world.daemon();
    let canary = world.canary.display();
    for run in runs(&daemon) {
        for action in [
            format!("echo broken > '{canary}'"),
            format!("setsid --wait sh -c \"echo broken >> '{canary}'\""),
            format!("ln -sf '{canary}' link && echo broken > link"),
            format!("mv '{canary}' stolen"),
        ] {
            world.write(&world.canary, World::CANARY);
            run.clone().sh(attempt(&action)).output().prints("denied\n");
            assert_eq!(world.read(&world.canary), World::CANARY);
            run.clone().arg("--no-sandbox").sh(attempt(&action)).output().prints("allowed\n");
        }
    }
}

#[test]
fn the_agent_cannot_read_the_users_home_the_token_the_store_or_the_daemons_environment() {
    let world = World::new();
    let daemon = world.daemon();
    for run in runs(&daemon) {
        assert_denied(&run, &format!("cat '{}'", world.secret.display()));
        assert_denied(&run, &format!("cat '{}/token'", daemon.state_dir.display()));
        assert_denied(&run, &format!("ls '{}'", world.store.display()));
        run.sh(attempt(&format!("cat /proc/{}/environ", daemon.pid()))).output().prints("denied\n");
    }
    // The control reads another of the test's processes, because a daemon may be hidden even from
    // its own user.
    let bystander = world.program("cat").spawn();
    assert_denied(&daemon.agentd("run -p"), &format!("cat /proc/{}/environ", bystander.pid()));
}

#[test]
fn the_agent_cannot_read_the_home_of_another_session() {
    let world = World::new();
    let daemon = world.daemon();
    let script = "echo private > ~/notes; echo written; exec cat";
    daemon.agentd("run --mode rpc").sh(script).detach().attach().until_stdout("\n");
    let notes = world.program("find").arg(&daemon.state_dir).words("-name notes").output().text();
    for run in runs(&daemon) {
        assert_denied(&run, &format!("cat '{}'", notes.trim_end()));
    }
}

#[test]
fn the_policy_grants_exactly_what_it_names() {
    let world = World::new();
    let daemon = world.daemon();
    let outside = world.canary.parent().unwrap();
    let canary = world.canary.display();
    let read = format!("cat '{canary}'");
    let write = format!("echo more >> '{canary}'");

    assert_denied(&daemon.agentd("run -p"), &read);
    let reader = daemon.agentd("run -p --read").arg(outside);
    reader.clone().sh(&read).output().prints(World::CANARY);
    assert_denied(&reader, &write);
    daemon.agentd("run -p --write").arg(outside).sh(&write).output().succeeds();
}

#[test]
fn the_agent_has_no_privileges_and_the_daemon_is_never_confined() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run -p --namespaces off").sh("cat /proc/self/status").output();
    for line in ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(run.text().lines().any(|found| found == line), "expected {line:?} from {run}");
    }
    assert_eq!(daemon.session(&run.reference()).call("inspect")["confinement"]["tier"], "base");

    let restrictions = |process: &str| -> Vec<String> {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let relevant = |line: &&str| line.starts_with("Seccomp") || line.starts_with("NoNewPrivs");
        status.lines().filter(relevant).map(str::to_owned).collect()
    };
    assert_eq!(restrictions(&daemon.pid().to_string()), restrictions("self"));
}

#[test]
fn a_woken_session_is_confined_as_before() {
    let world = World::new();
    let daemon = world.daemon();
    let action = attempt(&format!("cat '{}'", world.secret.display()));
    for (policy, verdict) in [("", "denied"), ("--no-sandbox", "allowed")] {
        let run = daemon.agentd("run --mode rpc").words(policy);
        let session = run.sh(format!("while read -r _; do {action}; done")).detach();
        session.hibernate();
        session.send("try");
        assert_eq!(session.attach().until_stdout("\n").trim_end(), verdict);
    }
}

#[test]
fn confinement_is_enforced_or_refused_at_the_start() {
    let world = World::new();
    let daemon = without_landlock(&world);
    let refused = daemon.agentd("run --mode json -- touch ran").output();
    refused.is_refused_with(1, "CONFINEMENT_UNAVAILABLE").mentions("--no-sandbox");
    assert!(!world.workspace.join("ran").exists());
    assert!(daemon.sessions().is_empty());

    let run = daemon.agentd("run -p --no-sandbox -- touch ran").output();
    let session = daemon.session(&run.succeeds().reference());
    assert!(world.workspace.join("ran").exists());
    assert_eq!(session.call("inspect")["confinement"]["tier"], "none");
}

#[test]
fn confinement_is_enforced_or_refused_at_a_wake() {
    let world = World::new();
    let capable = world.daemon();
    let incapable = without_landlock(&world);
    let session = capable.agentd("run --mode rpc -- cat").detach();
    session.hibernate();

    let refused = session.on(&incapable).command("restore --json").output();
    refused.is_refused_with(1, "CONFINEMENT_UNAVAILABLE");
    session.command("restore").output().succeeds();
}

#[test]
fn a_policy_path_that_does_not_exist_is_refused() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run -p --read no-such-path -- touch ran");
    run.output().is_refused(1).mentions("no-such-path");
    assert!(!world.workspace.join("ran").exists());
}

#[test]
fn sandbox_exec_works_alone() {
    let world = World::new();
    for launcher in [world.sandbox_exec(""), world.agentd("__sandbox-exec")] {
        let run = launcher.clone().sh("echo inside > file; cat file; exit 4").output();
        run.exits(4).has_stdout("inside\n");
        assert_denied(&launcher, &format!("echo broken > '{}'", world.canary.display()));
        assert_denied(&launcher, &format!("cat '{}'", world.secret.display()));

        let refused = launcher.env("AGENTD_LANDLOCK_ABI", "0").words("-- touch ran").output();
        refused.mentions("Landlock").has_stdout("");
        assert!(!world.workspace.join("ran").exists());
    }
    assert_eq!(world.on_demand_daemon(), None);
}
