//! The ways in which a command is ended, and what is left of it afterwards.

use std::{fs, thread};

use agentd_tests::{Signal, Sleeper, eventually};
use nix::unistd::Pid;

use super::Sandbox;

/// A script whose children try to get away, and the children.
fn runaways() -> (String, [Sleeper; 3]) {
    let [own_session, orphan, child] = [(); 3].map(|()| Sleeper::unique());
    let script = format!("setsid {own_session} & (setsid env -i {orphan} <&- >&- 2>&- &); {child}");
    (script, [own_session, orphan, child])
}

#[test]
fn a_time_out_kills_the_whole_tree_and_nothing_else() {
    for tier in ["--namespaces off", "--namespaces auto"] {
        let sandbox = Sandbox::new(tier);
        let bystander = Sleeper::unique();
        let _other = sandbox.exec(&format!("-- {bystander}")).spawn();
        bystander.until_running();

        let (script, children) = runaways();
        let exec = sandbox.exec("--timeout 3s").sh(format!("trap '' TERM; echo begun; {script}"));
        let exec = exec.spawn();
        children.iter().for_each(Sleeper::until_running);
        exec.finish().exits(124).has_stdout("begun\n").mentions("timed out");
        assert!(!children.iter().any(Sleeper::is_running), "{tier}");
        assert!(bystander.is_running());
        assert_eq!(sandbox.list()[1]["timedOut"], true);
    }
}

#[test]
fn an_operator_lists_signals_and_stops_commands() {
    let sandbox = Sandbox::new("");
    let (script, children) = runaways();
    let exec = sandbox.exec("").sh(&script).spawn();
    children.iter().for_each(Sleeper::until_running);
    let id = sandbox.newest();
    let table = sandbox.act("list", "").output().succeeds().text();
    assert!(table.contains(&id) && table.contains("running") && table.contains("sh -c"), "{table}");

    sandbox.act("stop", &id).output().prints("");
    assert!(!children.iter().any(Sleeper::is_running));
    exec.finish().exits(143).mentions("stopped");
    assert_eq!(sandbox.act("stop --json", &id).output().json()["state"], "exited");

    let script = "trap 'echo heard; exit 9' USR1; echo ready; while :; do sleep 0.05; done";
    let exec = sandbox.exec("").sh(script).spawn();
    exec.until_stdout("ready\n");
    sandbox.act("signal", &sandbox.newest()).arg("usr1").output().prints("");
    exec.finish().exits(9).has_stdout("ready\nheard\n");
}

#[test]
fn ctrl_c_signals_the_command_and_a_second_stops_it() {
    let sandbox = Sandbox::new("");
    let script = "trap 'echo heard' INT; echo ready; while :; do sleep 0.05; done";
    let exec = sandbox.exec("").sh(script).spawn();
    exec.until_stdout("ready\n");
    exec.signal(Signal::SIGINT);
    exec.until_stdout("heard\n");
    assert_eq!(sandbox.list()[0]["state"], "running");

    exec.signal(Signal::SIGINT);
    exec.finish().exits(143);
    assert!(sandbox.session.history_of("exited").is_empty(), "the agent was signalled too");
}

#[test]
fn a_closed_pipe_stops_the_command_quietly() {
    let sandbox = Sandbox::new("");
    let head = sandbox.world.program("sh").arg("-c").arg(r#""$0" "$@" | head -n 1"#);
    let output = sandbox.exec("-- yes").under(&head).output();
    assert_eq!(output.prints("y\n").stderr, b"");
    assert_eq!(sandbox.list()[0]["state"], "exited");
}

#[test]
fn nothing_outlives_the_session_of_a_command() {
    let sandbox = Sandbox::new("");
    let (script, children) = runaways();
    let exec = sandbox.exec("").sh(script).spawn();
    children.iter().for_each(Sleeper::until_running);
    sandbox.session.call("stop");
    assert!(!children.iter().any(Sleeper::is_running));
    let output = exec.finish();
    assert!(!output.mentions("session").is_success(), "{output}");
    sandbox.daemon.until_childless();
}

#[test]
fn a_thousand_orphans_leave_no_zombie_and_each_command_keeps_its_own_status() {
    for tier in ["--namespaces off", "--namespaces auto"] {
        let sandbox = Sandbox::new(tier);
        thread::scope(|scope| {
            for status in 1..=10 {
                let script = format!("for i in $(seq 100); do (exit 99 &); done; exit {status}");
                let exec = sandbox.exec("").sh(script);
                scope.spawn(move || exec.output().exits(status).is_success());
            }
        });
        eventually("no zombie is below the daemon", || !has_zombie(sandbox.daemon.pid()));
    }
}

fn has_zombie(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.contains("\nState:\tZ") || agentd_tests::children(pid).into_iter().any(has_zombie)
}
