//! Signals reach the agent, and no process outlives its session.

use agentd_tests::{Signal, SleepCommand, World};

use crate::UNTIL_GO;

/// An agent that starts a tool in a session of its own, and reports SIGINT before it exits with 7.
fn agent_with(tool: &SleepCommand) -> String {
    format!("trap 'echo got INT; exit 7' INT; setsid {tool} & wait")
}

#[test]
fn ctrl_c_reaches_the_agent_and_nothing_outlives_its_session() {
    let world = World::new();
    let daemon = world.daemon();
    let tool = SleepCommand::unique();
    let run = daemon.agentd("run -p").sh(agent_with(&tool)).spawn();
    run.reference();
    tool.until_running();

    run.signal(Signal::SIGINT);
    run.finish().exits(7).has_stdout("got INT\n");
    assert!(!tool.is_running());
    daemon.until_no_children();
}

#[test]
fn session_signal_reaches_the_agent_however_the_signal_is_spelt() {
    let world = World::new();
    let daemon = world.daemon();
    for name in ["INT", "SIGINT", "int", "2"] {
        let tool = SleepCommand::unique();
        let run = daemon.agentd("run -p").sh(agent_with(&tool)).spawn();
        tool.until_running();

        daemon.session(&run.reference()).command("signal").arg(name).output().succeeds();
        run.finish().exits(7).has_stdout("got INT\n");
        assert!(!tool.is_running());
    }
}

#[test]
fn ctrl_c_ends_pi_and_the_tools_that_would_survive_it() {
    let world = World::new();
    let daemon = world.daemon();
    let background = SleepCommand::unique();
    let foreground = SleepCommand::unique();
    let task = format!("run: setsid {background} & {foreground}");
    let run = daemon.agentd("run -p").arg(task).spawn();
    background.until_running();
    foreground.until_running();

    run.signal(Signal::SIGINT);
    run.finish().exits(128 + 2);
    assert!(!background.is_running() && !foreground.is_running());
}

#[test]
fn a_second_ctrl_c_stops_an_agent_that_ignores_the_first() {
    let world = World::new();
    let daemon = world.daemon();
    let script = format!("trap 'echo ignored' INT; echo ready; {UNTIL_GO}");
    let run = daemon.agentd("run -p").sh(script).spawn();
    run.until_stdout("ready\n");

    run.signal(Signal::SIGINT);
    run.until_stdout("ignored\n");
    run.signal(Signal::SIGINT);
    assert_eq!(daemon.session(&run.finish().reference()).state(), "exited");
    daemon.until_no_children();
}

#[test]
fn nothing_outlives_a_stop_even_if_it_ignores_sigterm() {
    let world = World::new();
    let daemon = world.daemon();
    let agent = SleepCommand::unique();
    let tool = SleepCommand::unique();
    let script = format!("trap '' TERM; (setsid {tool} &); exec {agent}");
    let session = daemon.agentd("run --mode rpc").sh(script).detach();
    agent.until_running();
    tool.until_running();

    session.command("stop").output().succeeds();
    assert!(!agent.is_running() && !tool.is_running());
    assert_eq!(session.state(), "exited");
}

#[test]
fn nothing_outlives_its_daemon() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let world = World::new();
        let daemon = world.daemon();
        let agent = SleepCommand::unique();
        let tool = SleepCommand::unique();
        daemon.agentd("run -p").sh(format!("(setsid {tool} &); exec {agent}")).detach();
        agent.until_running();
        tool.until_running();

        daemon.end(signal);
        agent.until_gone();
        tool.until_gone();
    }
}

#[test]
fn ending_one_session_leaves_the_processes_of_another_alone() {
    let world = World::new();
    let daemon = world.daemon();
    let tools = [SleepCommand::unique(), SleepCommand::unique()];
    let sessions = tools.each_ref().map(|tool| {
        let session = daemon.agentd("run -p").sh(agent_with(tool)).detach();
        tool.until_running();
        session
    });

    sessions[0].command("stop").output().succeeds();
    assert!(!tools[0].is_running() && tools[1].is_running());
}
