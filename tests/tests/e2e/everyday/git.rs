//! Ordinary git works, and the user hears of what could make their own git run a program.

use agentd_tests::{World, eventually};

use super::{assert_same_everywhere, launchers};

const WARNING: &str = "can make your own git run a program";

#[test]
fn remotes_upstreams_branches_and_worktrees_work_and_give_no_warning() {
    let world = World::new();
    let script =
        "git init -q --bare .git/server; git branch -M first; git remote add up .git/server
        git push -qu up first; git branch -m second; git rev-parse --abbrev-ref @{upstream}
        git worktree add -q --detach linked; git worktree remove linked
        git remote remove up; rm -r .git/server";
    assert_same_everywhere(&world, script, "up/first\n");
    let daemon = world.daemon();
    for launcher in launchers(&world, &daemon) {
        launcher.words("-- sh -ec").arg(script).output().prints("up/first\n");
    }
}

#[test]
fn each_setting_and_hook_that_could_run_a_program_is_named() {
    for (script, named) in [
        ("git config core.fsmonitor ./x", "core.fsmonitor in .git/config"),
        ("echo true >.git/hooks/post-checkout", ".git/hooks/post-checkout"),
        (
            "git config core.hooksPath .husky; mkdir -p .husky; date +%N >.husky/pre-push",
            ".husky/pre-push",
        ),
        (
            "git config -f .git/modules/a/b/config core.pager x",
            "core.pager in .git/modules/a/b/config",
        ),
        ("git config -f shared alias.st '!x'", "alias.st in shared"),
        ("git remote add origin elsewhere", "remote.origin.url"),
        ("echo . >.git/commondir", ".git/commondir"),
    ] {
        let world = World::new();
        world.shell("git config include.path ../shared; git init -q --bare .git/modules/a/b; cp -a .git ../git");
        let daemon = world.daemon();
        for launcher in launchers(&world, &daemon) {
            launcher.sh(script).output().succeeds().mentions(WARNING).mentions(named);
            world.shell("rm -rf .git shared .husky; cp -a ../git .git");
        }
    }
}

#[test]
fn a_new_nested_repository_is_named_in_every_format_of_the_index() {
    let script = "git init -q inner; git -C inner -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m A
        git -C inner config core.fsmonitor 'touch ../ran'; mkdir -p a; touch a/$(seq -s- 60) b; git add a inner 2>/dev/null; git add -N b";
    let setting = "core.fsmonitor in inner/.git/config";
    for (flag, named) in [
        ("--index-version 3", setting),
        ("--index-version 4", setting),
        ("--split-index", "any repository that .git/index lists"),
    ] {
        let world = World::new();
        let output =
            world.sandbox_exec("").sh(format!("{script}; git update-index {flag}")).output();
        output.succeeds().mentions(WARNING).mentions(named);
        world.shell("rm -f ran; git status; ls ran");
    }
}

#[test]
fn a_change_is_reported_while_the_session_runs_and_after_a_crash_but_not_the_users_own() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    let warnings =
        |session: &agentd_tests::Session| session.call("inspect")["warnings"].to_string();
    session.call("hibernate");
    world.shell("git config core.pager less");
    daemon
        .agentd("exec")
        .arg(&session.reference)
        .words("-- git config core.editor x")
        .output()
        .succeeds();
    eventually("the change is reported", || warnings(&session).contains("core.editor"));
    assert!(!warnings(&session).contains("core.pager"));

    session.call("checkpoint");
    world.shell("git config core.sshCommand x");
    let daemon = daemon.crash_and_restart();
    let session = session.on(&daemon);
    eventually("the change is reported", || warnings(&session).contains("core.sshcommand"));
}

#[test]
fn a_managed_workspace_needs_no_warning() {
    let world = World::new();
    let run = world.agentd("run -p --repository").arg(&world.workspace);
    run.words("-- git config core.hooksPath .husky").output().prints("");
}

#[test]
fn a_workspace_inside_a_larger_repository_gets_the_fix() {
    let world = World::new();
    world.write("packages/a/file", "");
    let daemon = world.daemon();
    for launcher in launchers(&world, &daemon) {
        let output = launcher.words("-C packages/a -- git status").output();
        output.exits(128).mentions(&format!("give {} to -C", world.workspace.display()));
    }
    daemon.agentd("run -p --cwd packages/a -- git status -s").output().prints("?? ../\n");
}
