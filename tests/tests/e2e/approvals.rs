//! Tool calls of the real `pi` that wait for an approval, and the ways to answer them.

use agentd_tests::model::TOOL_REPORT;
use agentd_tests::{Daemon, EventStream, Session, World};
use serde_json::json;

use crate::chat::{reference, world_with_helper};

/// A session that waits for the approval of `touch made`, and its events from there on.
fn session_awaiting_approval(daemon: &Daemon) -> (Session, EventStream) {
    let session = daemon.session(&reference(&daemon.agentd("agent chat helper").output()));
    session.send("run: touch made");
    let mut events = session.events();
    events.until_state("waiting");
    (session, events)
}

fn exists(world: &World, file: &str) -> bool {
    world.workspace.join(file).exists()
}

#[test]
fn a_call_waits_shows_in_inspect_and_runs_once_approved() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --rpc --approve ask").arg("run: touch made").detach();
    let mut events = session.events();
    events.until_state("waiting");

    let inspected = session.call("inspect");
    let approval = &inspected["approvals"][0];
    assert_eq!((&inspected["state"], &approval["title"]), (&json!("waiting"), &json!("bash")));
    let id = approval["id"].as_str().unwrap();
    let text = session.command("inspect").output().text();
    assert!(text.contains(id) && text.contains("touch made"), "{text}");
    session.command("approve other --json").output().is_refused_with(1, "NO_PENDING_APPROVAL");
    assert!(!exists(&world, "made"));

    assert_eq!(&session.call(&format!("approve {id}"))["approval"], approval);
    assert_eq!(events.until("messageRetired")["outcome"], "done");
    assert!(exists(&world, "made"));
    assert_eq!(session.call("inspect")["approvals"], json!([]));
    session.command("approve --json").output().is_refused_with(1, "NO_PENDING_APPROVAL");
}

#[test]
fn a_denied_call_does_not_run_and_the_turn_goes_on() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let (session, mut events) = session_awaiting_approval(&daemon);
    session.command("deny").output().prints("");
    assert_eq!(events.until("messageRetired")["outcome"], "done");
    assert!(!exists(&world, "made"));
}

#[test]
fn a_chat_takes_yes_and_no_and_the_default_is_no() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let input = b"run: touch yes\ny\nrun: touch no\nn\nrun: touch empty\n\nrun: touch end\n";
    let chat = daemon.agentd("agent chat helper").output_from(input);
    chat.succeeds().mentions("Approval needed: bash").mentions("touch end");
    let made = ["yes", "no", "empty", "end"].map(|file| exists(&world, file));
    assert_eq!(made, [true, false, false, false]);
}

#[test]
fn several_calls_are_asked_about_in_turn() {
    let world = world_with_helper();
    let input = b"run: touch one also run: touch two also run: touch three\nyes\n\nyes\n";
    world.daemon().agentd("agent chat helper").output_from(input).succeeds();
    assert_eq!(["one", "two", "three"].map(|file| exists(&world, file)), [true, false, true]);
}

#[test]
fn always_lasts_for_the_rest_of_one_chat() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let chat = daemon.agentd("agent chat helper");
    let first = chat.clone().output_from(b"run: touch one\nalways\nrun: touch two\n");
    chat.arg("--session").arg(reference(&first)).output_from(b"run: touch three\n").succeeds();
    assert_eq!(["one", "two", "three"].map(|file| exists(&world, file)), [true, true, false]);
}

#[test]
fn never_denies_and_auto_allows_without_asking() {
    let world = world_with_helper();
    let daemon = world.daemon();
    for (rule, runs) in [("never", false), ("auto", true)] {
        let chat = daemon.agentd("agent chat helper --approve").arg(rule);
        let chat = chat.output_from(b"run: touch chatted\n");
        assert!(chat.succeeds().text().contains(TOOL_REPORT) && chat.stderr.is_empty(), "{chat}");
        daemon
            .agentd("run --approve")
            .arg(rule)
            .arg("-p")
            .arg("run: touch ran")
            .output()
            .succeeds();
        assert_eq!([exists(&world, "chatted"), exists(&world, "ran")], [runs; 2], "{rule}");
    }
}

#[test]
fn a_continued_chat_first_asks_what_is_open() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let (session, _) = session_awaiting_approval(&daemon);
    let chat = daemon.agentd("agent chat helper --session").arg(&session.reference);
    let text = chat.output_from(b"yes\nrecall\n").succeeds().mentions("touch made").text();
    assert!(text.starts_with(TOOL_REPORT) && text.contains("\nrun: touch made\n"), "{text}");
    assert!(exists(&world, "made"));
}

#[test]
fn a_chat_passes_over_what_someone_else_has_answered() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let mut chat = daemon.agentd("agent chat helper").spawn();
    chat.write(b"run: touch made\n");
    chat.until_stdout("[bash]");
    let session = daemon.session(daemon.sessions()[0]["ref"].as_str().unwrap());
    session.events().until_state("waiting");
    session.call("deny");

    chat.write(b"yes\n\n");
    chat.finish().succeeds().mentions("no longer open");
    assert!(!exists(&world, "made"));
}

#[test]
fn stop_ends_a_session_that_waits() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let stopped = session_awaiting_approval(&daemon).0.call("stop");
    assert_eq!((&stopped["state"], &stopped["approvals"]), (&json!("exited"), &json!([])));
    daemon.until_no_children();
    assert!(!exists(&world, "made"));
}

#[test]
fn interrupt_closes_the_approval_and_keeps_the_conversation() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let (session, mut events) = session_awaiting_approval(&daemon);
    session.call("interrupt");
    assert_eq!(events.until("messageRetired")["outcome"], "interrupted");
    assert_eq!(session.call("inspect")["approvals"], json!([]));
    assert_eq!(session.ask("recall"), "run: touch made");
    assert!(!exists(&world, "made"));
}

#[test]
fn an_approved_call_is_still_confined() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let script = format!("touch ran; echo changed > {}", world.canary.display());
    let input = format!("run: {script}\nyes\n");
    daemon.agentd("agent chat helper").output_from(input.as_bytes()).succeeds();
    assert!(exists(&world, "ran"));
    assert_eq!(world.read(&world.canary), World::CANARY);

    world.shell(&script);
    assert_eq!(world.read(&world.canary), "changed\n");
}

#[test]
fn send_says_which_approvals_it_waits_for_and_how_to_answer() {
    let world = world_with_helper();
    let daemon = world.daemon();
    let (session, _) = session_awaiting_approval(&daemon);
    let send = session.command("send --wait").arg("run: touch later").spawn();
    send.until_stderr("an approval is needed: bash {\"command\":\"touch made\"}");
    send.until_stderr(&format!("`agentd session approve {}`", session.reference));
    session.call("deny");
    send.until_stderr("touch later");
    session.call("approve");
    assert!(send.finish().succeeds().text().starts_with(TOOL_REPORT));
    assert_eq!(["made", "later"].map(|file| exists(&world, file)), [false, true]);
}
