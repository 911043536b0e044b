//! `run --tty`, and `session attach` on such a session.

use agentd_tests::{Tmux, World};

use super::{editor, until_drawn};

#[test]
fn a_terminal_agent_is_left_and_joined_again_with_its_screen() {
    let world = World::new();
    let daemon = world.daemon();
    let run = Tmux::start(daemon.agentd("run --tty").words(editor(&world)), 100, 20);
    until_drawn(&run, 100, 20);
    run.until("on screen-256color");
    run.until("keys <R>");
    run.press("a");
    run.until("keys <Ra>");
    run.press("C-]");
    assert_eq!(run.finish(), 0);
    let session = daemon.session(daemon.sessions()[0]["ref"].as_str().unwrap());
    run.until(&format!("agentd session attach {}", session.reference));

    // The size has not changed, so the agent does not redraw. This screen therefore comes from the
    // event log.
    let first = Tmux::start(session.command("attach"), 100, 20);
    until_drawn(&first, 100, 20);
    assert!(first.screen_with_escapes().starts_with("\x1b[1m"));
    assert_eq!([first.variable("alternate_on"), first.variable("cursor_flag")], ["1", "0"]);
    first.press("Up");
    first.until("keys <Ra^>");
    first.press("C-c");
    first.until("keys <Ra^!>");
    first.resize(90, 15);
    until_drawn(&first, 90, 15);

    let second = Tmux::start(session.command("attach"), 60, 10);
    until_drawn(&second, 60, 10);
    second.press("b");
    first.until("keys <Ra^!b>");
    first.press("C-]");
    assert_eq!(first.finish(), 0);
    second.press("q");
    assert_eq!(second.finish(), 0);
    assert_eq!(session.events().until("exited")["exitCode"], 6);
}

#[test]
fn a_detached_terminal_agent_sleeps_and_a_key_wakes_it() {
    let world = World::new();
    let daemon = world.daemon();
    let script = "echo started >> starts; echo start $(wc -l < starts); exec bash --norc";
    let session = daemon.agentd("run --tty").sh(script).detach();
    session.attach().until_stdout("start 1\r\n");
    session.call("hibernate --force");

    let tmux = Tmux::start(session.command("attach"), 70, 20);
    tmux.until("start 1");
    assert_eq!(session.state(), "hibernated");
    tmux.press("Enter");
    tmux.until("start 2");
    tmux.enter("until [ \"$(stty size)\" = '20 70' ]; do sleep 0.05; done; echo re''sized");
    tmux.until("resized");
    tmux.press("C-]");
    assert_eq!(tmux.finish(), 0);
}

#[test]
fn run_passes_on_a_terminal_agents_exit_status() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run --tty").sh("echo ready; read status; exit $status");
    let tmux = Tmux::start(run.clone(), 80, 24);
    tmux.until("ready");
    tmux.enter("4");
    assert_eq!(tmux.finish(), 4);
    assert!(run.output_from(b"5\n").exits(5).text().contains("ready\r\n"));
}

#[test]
fn pi_runs_full_screen_and_is_joined_again() {
    let world = World::new();
    let daemon = world.daemon();
    world.shell("cp -r \"$HOME/.pi/agent\" .pi-agent");
    let pi = "PI_CODING_AGENT_DIR=$PWD/.pi-agent PI_OFFLINE=1 exec pi 'run: touch made-by-pi'";
    let tools = agentd_tests::repository().join(".tools").canonicalize().unwrap();
    let run = Tmux::start(daemon.agentd("run --tty --read").arg(tools).sh(pi), 100, 40);
    run.until(agentd_tests::model::TOOL_REPORT.trim());
    assert!(world.workspace.join("made-by-pi").exists());
    run.press("C-]");
    assert_eq!(run.finish(), 0);

    let session = daemon.session(daemon.sessions()[0]["ref"].as_str().unwrap());
    let joined = Tmux::start(session.command("attach"), 100, 40);
    joined.until("touch made-by-pi");
    joined.press("C-d");
    assert_eq!(joined.finish(), 0);
}
