//! `exec --tty`.

use agentd_tests::{Signal, SleepCommand, Tmux, eventually};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::{editor, until_drawn};
use crate::exec::Fixture;

#[test]
fn bash_has_a_real_terminal_with_resizing_job_control_and_ctrl_c() {
    for tier in ["--namespaces off", "--namespaces auto"] {
        let fixture = Fixture::new(tier);
        let tmux = Tmux::start(fixture.exec("--tty --env PS1=ready> -- bash --norc"), 90, 30);
        tmux.until("ready>");
        tmux.enter("echo $TERM $(stty size </dev/tty)");
        tmux.until("screen-256color 30 90");

        tmux.enter("until [ \"$(stty size)\" = '20 70' ]; do sleep 0.05; done; echo re''sized");
        tmux.resize(70, 20);
        tmux.until("resized");

        let job = SleepCommand::unique();
        tmux.enter(&job.to_string());
        job.until_running();
        tmux.press("C-z");
        tmux.until("Stopped");
        tmux.enter("fg");
        eventually("the job goes on", || !job.is_stopped());
        tmux.press("C-c");
        job.until_gone();
        tmux.enter("echo status $?");
        tmux.until("status 130");

        tmux.enter("exit 5");
        assert_eq!(tmux.finish(), 5);
    }
}

#[test]
fn a_full_screen_program_is_resized_left_and_joined_again() {
    let fixture = Fixture::new("");
    let first = Tmux::start(fixture.exec("--tty").words(editor(&fixture.world)), 100, 20);
    until_drawn(&first, 100, 20);
    first.until("keys <R>");
    first.press("a Up");
    first.until("keys <Ra^>");
    first.press("C-c");
    first.until("keys <Ra^!>");
    first.resize(110, 15);
    until_drawn(&first, 110, 15);
    first.press("b C-]");
    assert_eq!(first.finish(), 0);
    let id = fixture.newest_id();
    first.until(&format!("agentd exec attach {} {id}", fixture.session.reference));

    let second = Tmux::start(fixture.manage("attach", &id), 60, 10);
    until_drawn(&second, 60, 10);
    second.press("Up c");
    second.until("keys <Ra^!b^c>");
    second.press("q");
    assert_eq!(second.finish(), 6);
}

#[test]
fn the_terminal_is_put_back_on_every_way_out() {
    let fixture = Fixture::new("");
    let start = || {
        let tmux = Tmux::start(fixture.exec("--tty").words(editor(&fixture.world)), 80, 24);
        until_drawn(&tmux, 80, 24);
        assert_eq!(tmux.variable("alternate_on"), "1");
        tmux
    };
    let tmux = start();
    fixture.manage("signal", &fixture.newest_id()).arg("KILL").output().succeeds();
    assert_eq!(tmux.finish(), 137);
    assert_eq!(tmux.variable("keypad_cursor_flag"), "0");

    let tmux = start();
    let shell = Pid::from_raw(tmux.variable("pane_pid").parse().unwrap());
    kill(agentd_tests::children(shell)[0], Signal::SIGTERM).unwrap();
    assert_eq!(tmux.finish(), 143);
    assert_eq!(fixture.list()[1]["state"], "running");

    let tmux = start();
    fixture.daemon.signal(Signal::SIGSTOP);
    tmux.press("a C-]");
    let status = tmux.finish();
    fixture.daemon.signal(Signal::SIGCONT);
    assert_eq!(status, 0);
}

#[test]
fn a_script_gets_a_terminal_without_having_one() {
    let fixture = Fixture::new("");
    let output = fixture.exec("--tty").sh("stty size >&2; cat > typed").output_from(b"line\n");
    assert!(output.succeeds().text().contains("24 80\r\n"), "{output}");
    assert_eq!(fixture.world.read("typed"), "line\n");
    fixture.exec("-- test -t 1").output().exits(1);
}
