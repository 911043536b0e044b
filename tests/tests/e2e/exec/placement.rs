//! Where a command runs: its directory, its variables, its confinement and its session's state.

use agentd_tests::World;

use super::Fixture;
use crate::UNTIL_GO;

#[test]
fn a_command_gets_the_directory_and_the_variables_that_it_is_given() {
    let fixture = Fixture::new("");
    fixture.world.write("sub/file", "");
    let workspace = fixture.world.workspace.display();
    fixture.exec("-- pwd").output().prints(format!("{workspace}\n"));

    let exec = fixture.exec("--cwd sub --env A=1=2 --pass-env B").env("B", "b").env("C", "c");
    let exec = exec.sh(r#"echo "$(pwd) $A $B ${C-unset} ${AGENTD_TOKEN-unset}""#);
    exec.output().prints(format!("{workspace}/sub 1=2 b unset unset\n"));
    fixture.exec("").sh("echo ${A-unset}").output().prints("unset\n");
}

#[test]
fn a_shell_line_starts_where_the_last_one_ended_across_a_wake_too() {
    let fixture = Fixture::new("");
    let shell = |line: &str| fixture.exec("--shell").arg(line).output();
    let workspace = fixture.world.workspace.display();
    shell("mkdir -p 'a b/c' && cd 'a b'").prints("");
    shell("cd c; exit 4").exits(4).has_stdout("");
    shell("pwd").prints(format!("{workspace}/a b/c\n"));
    fixture.exec("-- pwd").output().prints(format!("{workspace}\n"));

    fixture.session.hibernate();
    fixture.world.delete_workspace();
    shell("pwd").prints(format!("{workspace}/a b/c\n"));

    shell("rmdir \"$PWD\"").succeeds();
    shell("touch misplaced").is_refused(1).mentions("a b/c");
    shell("pwd").prints(format!("{workspace}\n"));
}

#[test]
fn a_command_wakes_its_session_and_keeps_it_awake_and_its_work_is_saved() {
    let fixture = Fixture::new("--idle-timeout 1s");
    let mut events = fixture.session.events();
    events.until_state("hibernated");
    assert!(fixture.list().is_empty());
    assert_eq!(fixture.session.state(), "hibernated");

    // The command prints nothing and waits for input, so only the fact that it runs can keep the
    // session awake.
    let mut exec = fixture.exec("").sh("echo awake; cat > made").spawn();
    exec.until_stdout("awake\n");
    // Once a session with twice the timeout has gone to sleep, the first session's timeout has
    // passed too.
    let clock = fixture.daemon.agentd("run --mode rpc --idle-timeout 2s -- cat");
    clock.dir(fixture.world.directory("clock")).detach().events().until_state("hibernated");
    assert_ne!(fixture.session.state(), "hibernated");

    exec.write(b"kept\n");
    exec.close_stdin();
    exec.finish().succeeds();
    events.until_state("hibernated");
    fixture.world.delete_workspace();
    fixture.exec("-- cat made").output().prints("kept\n");
}

#[test]
fn only_force_hibernates_a_session_with_a_command() {
    let fixture = Fixture::new("");
    let exec = fixture.exec("").sh(format!("echo begun; {UNTIL_GO}")).spawn();
    exec.until_stdout("begun\n");
    fixture.session.command("hibernate --json").output().is_refused_with(1, "SESSION_BUSY");
    fixture.session.call("hibernate --force");
    assert!(!exec.finish().mentions("session").is_success());
}

#[test]
fn a_command_is_confined_as_its_agent_is() {
    let attempt = |policy: &str, how: &str| {
        let fixture = Fixture::new(policy);
        let World { canary, secret, .. } = &fixture.world;
        let line = format!("echo broken > {}; cat {}", canary.display(), secret.display());
        let read = fixture.exec(how).arg(line).output().text().contains("the user's secret");
        (fixture.world.read(canary) != World::CANARY, read)
    };
    for how in ["-- sh -c", "--shell", "--tty --shell"] {
        assert_eq!(attempt("--namespaces off", how), (false, false), "{how}");
        assert_eq!(attempt("--namespaces auto", how), (false, false), "{how}");
        assert_eq!(attempt("--no-sandbox", how), (true, true), "the control of {how}");
    }
}
