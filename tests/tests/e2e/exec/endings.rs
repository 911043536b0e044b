//! The ways in which a command is ended, and what is left of it afterwards.

use std::{fs, thread};

use agentd_tests::{Signal, SleepCommand, eventually};
use nix::unistd::Pid;

use super::Fixture;

/// A script whose children try to escape from their process group, and those children.
fn escaping_children() -> (String, [SleepCommand; 3]) {
    let [own_session, orphan, child] = [(); 3].map(|()| SleepCommand::unique());
    let script = format!("setsid {own_session} & (setsid env -i {orphan} <&- >&- 2>&- &); {child}");
    (script, [own_session, orphan, child])
}

#[test]
fn a_time_out_kills_the_whole_tree_and_nothing_else() {
    for tier in ["--namespaces off", "--namespaces auto"] {
        let fixture = Fixture::new(tier);
        let bystander = SleepCommand::unique();
        let _other = fixture.exec(&format!("-- {bystander}")).spawn();
        bystander.until_running();

        let (script, children) = escaping_children();
        let exec = fixture.exec("--timeout 3s").sh(format!("trap '' TERM; echo begun; {script}"));
        let exec = exec.spawn();
        children.iter().for_each(SleepCommand::until_running);
        exec.finish().exits(124).has_stdout("begun\n").mentions("timed out");
        assert!(!children.iter().any(SleepCommand::is_running), "{tier}");
        assert!(bystander.is_running());
        assert_eq!(fixture.list()[1]["timedOut"], true);
    }
}

#[test]
fn an_operator_lists_signals_and_stops_commands() {
    let fixture = Fixture::new("");
    let (script, children) = escaping_children();
    let exec = fixture.exec("").sh(&script).spawn();
    children.iter().for_each(SleepCommand::until_running);
    let id = fixture.newest_id();
    let table = fixture.manage("list", "").output().succeeds().text();
    assert!(table.contains(&id) && table.contains("running") && table.contains("sh -c"), "{table}");

    fixture.manage("stop", &id).output().prints("");
    assert!(!children.iter().any(SleepCommand::is_running));
    exec.finish().exits(143).mentions("stopped");
    assert_eq!(fixture.manage("stop --json", &id).output().json()["state"], "exited");

    let script = "trap 'echo heard; exit 9' USR1; echo ready; while :; do sleep 0.05; done";
    let exec = fixture.exec("").sh(script).spawn();
    exec.until_stdout("ready\n");
    fixture.manage("signal", &fixture.newest_id()).arg("usr1").output().prints("");
    exec.finish().exits(9).has_stdout("ready\nheard\n");
}

#[test]
fn ctrl_c_signals_the_command_and_a_second_stops_it() {
    let fixture = Fixture::new("");
    let script = "trap 'echo heard' INT; echo ready; while :; do sleep 0.05; done";
    let exec = fixture.exec("").sh(script).spawn();
    exec.until_stdout("ready\n");
    exec.signal(Signal::SIGINT);
    exec.until_stdout("heard\n");
    assert_eq!(fixture.list()[0]["state"], "running");

    exec.signal(Signal::SIGINT);
    exec.finish().exits(143);
    assert!(fixture.session.history_of("exited").is_empty(), "the agent was signalled too");
}

#[test]
fn a_closed_pipe_stops_the_command_quietly() {
    let fixture = Fixture::new("");
    let head = fixture.world.program("sh").arg("-c").arg(r#""$0" "$@" | head -n 1"#);
    let output = fixture.exec("-- yes").under(&head).output();
    assert_eq!(output.prints("y\n").stderr, b"");
    assert_eq!(fixture.list()[0]["state"], "exited");
}

#[test]
fn nothing_outlives_the_session_of_a_command() {
    let fixture = Fixture::new("");
    let (script, children) = escaping_children();
    let exec = fixture.exec("").sh(script).spawn();
    children.iter().for_each(SleepCommand::until_running);
    fixture.session.call("stop");
    assert!(!children.iter().any(SleepCommand::is_running));
    let output = exec.finish();
    assert!(!output.mentions("session").is_success(), "{output}");
    fixture.daemon.until_no_children();
}

#[test]
fn a_thousand_orphans_leave_no_zombie_and_each_command_keeps_its_own_status() {
    for tier in ["--namespaces off", "--namespaces auto"] {
        let fixture = Fixture::new(tier);
        thread::scope(|scope| {
            for status in 1..=10 {
                let script = format!("for i in $(seq 100); do (exit 99 &); done; exit {status}");
                let exec = fixture.exec("").sh(script);
                scope.spawn(move || exec.output().exits(status).is_success());
            }
        });
        eventually("no zombie is below the daemon", || !has_zombie(fixture.daemon.pid()));
    }
}

fn has_zombie(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.contains("\nState:\tZ") || agentd_tests::children(pid).into_iter().any(has_zombie)
}
