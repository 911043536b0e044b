//! The failure of an agent, or of its model, is reported with its cause.

use agentd_tests::{SleepCommand, World, model};
use nix::sys::signal::{Signal, kill};

#[test]
fn a_crash_is_an_event_with_its_cause_and_the_last_stderr() {
    let world = World::new();
    let daemon = world.daemon();
    let script = "read line; seq 50000 >&2; echo last words >&2; exit 7";
    let run = daemon.agentd("run --mode rpc").sh(script).output_from(b"begin\n");
    let exited = daemon.session(&run.exits(7).reference()).events().until("exited");

    assert_eq!(exited["exitCode"], 7);
    assert!(exited["cause"].as_str().unwrap().contains("status 7"), "{exited}");
    let stderr = exited["lastStderr"].as_str().unwrap();
    assert!(stderr.trim_end().ends_with("50000\nlast words"), "{exited}");
    assert!(stderr.len() < run.stderr.len() / 2);
}

#[test]
fn an_agent_that_is_killed_as_by_the_oom_killer_has_a_cause_and_the_daemon_survives() {
    let world = World::new();
    let daemon = world.daemon();
    let neighbour = daemon.agentd("run --mode rpc -- cat").detach();
    for command in ["run --mode rpc", "run -p"] {
        let agent = SleepCommand::unique();
        let run = daemon.agentd(command).sh(format!("exec {agent}")).spawn();
        agent.until_running();

        kill(agent.pid().unwrap(), Signal::SIGKILL).unwrap();
        let exited = daemon.session(&run.finish().exits(137).reference()).events().until("exited");
        assert_eq!(exited["signal"], 9);
        let cause = exited["cause"].as_str().unwrap();
        assert!(cause.contains("SIGKILL") && cause.contains("memory"), "{exited}");
    }
    neighbour.send("unharmed");
    neighbour.attach().until_stdout("unharmed\n");
}

#[test]
fn a_failed_model_call_is_an_error_event_although_run_keeps_the_agents_status_of_0() {
    let world = World::new();
    let daemon = world.daemon();
    let run = daemon.agentd("run --mode json fail").output();
    let errors = daemon.session(&run.succeeds().reference()).history_of("error");
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(errors[0]["message"].as_str().unwrap().contains(model::FAILURE), "{errors:?}");
}

#[test]
fn a_failed_model_call_makes_send_wait_exit_with_1() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.command("send fail --wait").output().exits(1).mentions(model::FAILURE);
    let error = session.events().until("error");
    assert!(error["message"].as_str().unwrap().contains(model::FAILURE), "{error}");
}
