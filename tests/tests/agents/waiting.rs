//! An open approval outlives the agent's process, and can be answered while the session sleeps.

use agentd_tests::{Agent, Daemon, Session, Signal, World, eventually, offline};
use serde_json::{Value, json};

use crate::fixture::{last_event, model_has_seen, send, start, text, until_retired};

for_each_agent!(an_approval_survives_a_sleep_a_drain_and_a_crash);

/// A session that waits for the approval of its second step. Returns the message's id and the approval.
fn waiting_at_second_step(world: &World, daemon: &Daemon, flags: &str) -> (Session, String, Value) {
    let session = start(world, daemon, &format!("--approve ask {flags}"));
    let mut events = session.events();
    let message = send(&session, "steps: 2 echo $n >> log");
    events.until("approval");
    session.call("approve");
    let approval = events.until("approval");
    (session, message, approval)
}

fn open_ids(session: &Session) -> Vec<Value> {
    session.call("inspect")["approvals"]
        .as_array()
        .expect("a list of approvals")
        .iter()
        .map(|open| open["id"].clone())
        .collect()
}

fn an_approval_survives_a_sleep_a_drain_and_a_crash(world: &World) {
    let daemon = world.daemon();
    let session = start(world, &daemon, "--approve ask");
    let message = send(&session, "run: echo ran >> log");
    let open = [session.events().until("approval")["id"].clone()];
    session.call("hibernate");
    daemon.until_no_children();
    assert_eq!(open_ids(&session), open);

    session.call("restore");
    eventually("it waits again", || session.state() == "waiting");
    let daemon = daemon.crash_and_restart();
    let session = session.on(&daemon);
    eventually("it needs no sandbox", || session.state() == "hibernated");
    assert_eq!(open_ids(&session), open);

    session.call("restore");
    daemon.end(Signal::SIGTERM).succeeds();
    let daemon = world.daemon();
    let session = session.on(&daemon);
    assert_eq!(open_ids(&session), open);
    assert!(!world.workspace.join("log").exists());
    session.command("approve").arg(text(&open[0])).output().succeeds();
    assert_eq!(until_retired(&session, &message)["outcome"], "done");
    assert_eq!(world.read("log"), "ran\n");
    assert!(model_has_seen(world, "The user has allowed it"));
    assert_eq!(open_ids(&session), [""; 0]);
    let answers = session.history_of("approvalAnswered");
    assert!(answers.iter().all(|answer| answer["allowed"] == true), "{answers:?}");
}

#[test]
fn a_waiting_session_sleeps_by_itself_and_an_answer_counts_for_one_call() {
    offline(Agent::Pi, |world| {
        let daemon = world.daemon();
        let (session, message, _) = waiting_at_second_step(world, &daemon, "--idle-timeout 3s");
        let mut events = session.events();
        events.until_state("hibernated");
        assert!(daemon.agentd("session list").output().text().contains("hibernated, waiting"));
        let requests = world.model.requests().len();

        session.command("deny --reason").arg("not today").output().succeeds();
        // The scripted model tries the step once more, and that needs a new answer.
        assert_eq!(events.until("toolResult")["status"], "denied");
        assert!(world.model.requests()[requests].body.contains("denied it: not today"));
        events.until("approval");
        assert_eq!(world.read("log"), "1\n");
        session.call("approve");
        assert_eq!(until_retired(&session, &message)["outcome"], "done");
        assert_eq!(world.read("log"), "1\n2\n");
    });
}

#[test]
fn an_interrupt_and_a_forced_sleep_end_a_suspended_turn() {
    offline(Agent::Pi, |world| {
        let daemon = world.daemon();
        for (is_awake, command, cause) in [
            (false, "interrupt", "interrupt"),
            (true, "interrupt", "interrupt"),
            (false, "hibernate --force", "hibernate"),
        ] {
            let (session, message, _) = waiting_at_second_step(world, &daemon, "");
            session.call("hibernate");
            if is_awake {
                session.call("restore");
            }
            session.call(command);
            let retired = until_retired(&session, &message);
            assert_eq!([&retired["outcome"], &retired["cause"]], ["interrupted", cause]);
            session.command("approve --json").output().is_refused_with(1, "NO_PENDING_APPROVAL");
            session.call("undo");
            assert!(!world.workspace.join("log").exists());
        }
    });
}

#[test]
fn an_approval_expires_while_its_session_sleeps() {
    offline(Agent::Pi, |world| {
        let daemon = world.daemon_with(|serve| serve.words("--approval-timeout 5s"));
        let (session, message, _) = waiting_at_second_step(world, &daemon, "");
        session.call("hibernate");
        eventually("the approval has expired", || open_ids(&session).is_empty());
        session.ask("hello");
        assert_eq!(until_retired(&session, &message)["cause"], json!("timeout"));
        assert_eq!(last_event(&session, "messageRetired")["outcome"], "done");
    });
}
