//! When the sandbox is why a command failed, the user is told so, with the flag that allows it.

use agentd_tests::World;

#[test]
fn a_failed_command_names_the_path_and_the_flag_that_then_allows_it() {
    let world = World::new();
    let daemon = world.daemon();
    let canary = world.canary.display();
    let outside = world.canary.parent().unwrap();
    for tier in ["--namespaces off", "--namespaces auto"] {
        let run = || daemon.agentd("run -p").words(tier).arg("--read").arg(outside);
        let script = format!("touch {canary}.new");
        let hint = format!("--write {outside:?} allows it");
        run().sh(&script).output().exits(1).mentions(&hint);
        let session = daemon.agentd("run --mode rpc").words(tier).arg("--read").arg(outside);
        let session = session.words("-- cat").detach();
        daemon.agentd("exec").arg(&session.reference).sh(&script).output().exits(1).mentions(&hint);
        run().arg("--write").arg(outside).sh(&script).output().prints("");
        world.shell(&format!("rm {canary}.new"));
    }
}

#[test]
fn a_failed_tool_call_gives_a_notice_and_an_ordinary_denial_does_not() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc --namespaces off").detach();
    session.ask("run: touch own; chmod 0 own; cat $PWD/own");
    assert_eq!(session.history_of("notice").len(), 0);
    session.ask(&format!("run: cat {}", world.canary.display()));
    let notice = session.history_of("notice").remove(0)["text"].to_string();
    assert!(
        notice.contains("the sandbox denies access to") && notice.contains("--read"),
        "{notice}"
    );
}

#[test]
fn a_session_answers_why_as_sandbox_exec_does_whether_or_not_it_is_awake() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc --namespaces off -- cat").detach();
    for _ in 0..2 {
        for path in [&world.secret, &world.workspace.join("new"), &"/etc/passwd".into()] {
            let why = |command: agentd_tests::Invocation| command.arg("--why").arg(path).output();
            let expected = why(world.sandbox_exec("--namespaces off"));
            why(session.command("inspect")).prints(expected.stdout);
            let expected = why(world.sandbox_exec("--namespaces off --json"));
            assert_eq!(why(session.command("inspect --json")).json(), expected.json());
        }
        session.call("hibernate");
    }
}

#[test]
fn doctor_runs_the_tools_that_a_project_uses() {
    let world = World::new();
    world.shell("touch package.json pnpm-lock.yaml mise.toml");
    world.write(world.bin.join("mise"), format!("#!/bin/sh\ncat {}\n", world.canary.display()));
    world.shell("chmod +x ../bin/mise; mise");
    let report = world.daemon().agentd("doctor --namespaces off --json").output().json();
    let check = |name: &str| {
        let checks = report["checks"].as_array().unwrap();
        checks.iter().find(|check| check["name"] == name).unwrap().clone()
    };
    assert_eq!(check("tool node")["detail"], world.shell("node --version").trim());
    assert!(check("tool pnpm")["failure"].to_string().contains("not on the PATH"));
    assert!(check("tool mise")["failure"].to_string().contains("the sandbox denies access to"));
    assert_eq!(report["ready"], true);
}

#[test]
fn relative_paths_start_at_the_workspace_and_an_absolute_exclude_counts() {
    let world = World::new();
    world.directory("group");
    let project = world.directory("group/project");
    world.write(world.directory("group/shared").join("file"), "");
    let daemon = world.daemon();
    for launcher in super::launchers(&world, &daemon) {
        let launcher = launcher.arg("-C").arg(&project).words("--write ../shared");
        launcher.words("-- touch ../shared/file").output().prints("");
    }
    // This must not allow the user's own `.git/config`.
    let own = world.workspace.join(".git/config");
    let run = daemon.agentd("run -p --write .git/config --repository").arg(&world.workspace);
    run.sh(format!("echo >>{}", own.display())).output().exits(2);

    world.write("build/output", "");
    let run = daemon.agentd("run --mode rpc --exclude").arg(world.workspace.join("build"));
    let archive = run.words("-- cat").detach().command("export -o -").output();
    assert!(!archive.succeeds().text().contains("build/output"));
}
