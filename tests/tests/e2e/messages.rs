//! An accepted message is delivered, once, by the one daemon that holds the session.

use agentd_tests::{Signal, World, eventually, model};

#[test]
fn messages_go_to_the_agent_in_order_one_turn_at_a_time() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc stall").detach();
    world.model.request_for("stall");
    session.send("second");
    session.send("third");
    assert_eq!(session.call("inspect")["pendingMessages"], 3);
    assert_eq!(session.history_of("messageDelivered").len(), 1);

    world.model.release();
    assert_eq!(session.ask("recall"), "stall\nsecond\nthird");
}

#[test]
fn a_message_from_stdin_stays_text() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    let message = "\"}\n{\"type\":\"abort\"} \\ \u{2028} é";
    let send = session.command("send - --wait").output_from(message.as_bytes());
    send.prints(model::answer(message, 0) + "\n");
}

#[test]
fn a_failed_model_call_fails_its_turn_and_the_session_goes_on() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc fail").detach();
    let retired = session.events().until("messageRetired");
    assert_eq!(retired["outcome"], "failed");
    assert!(retired["error"].as_str().unwrap().contains(model::FAILURE), "{retired}");
    assert_eq!(session.ask("hello"), model::answer("hello", 1));
}

#[test]
fn interrupt_cancels_the_turn_and_keeps_the_agent() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc stall").detach();
    world.model.request_for("stall");
    let pid = session.call("inspect")["pid"].clone();

    session.command("interrupt").output().succeeds();
    assert_eq!(session.events().until("messageRetired")["outcome"], "interrupted");
    assert_eq!(session.ask("hello"), model::answer("hello", 1));
    assert_eq!(session.call("inspect")["pid"], pid);
}

#[test]
fn an_accepted_message_is_not_lost_when_the_sandbox_dies_in_its_turn() {
    let world = World::new();
    let first = world.daemon();
    let session = first.agentd("run --mode rpc").detach();
    session.ask("hello");
    session.send("stall");
    session.send("queued");
    world.model.request_for("stall");
    first.kill_and_delete_state();
    world.delete_workspace();
    world.model.release();

    let second = world.daemon();
    let session = session.on(&second);
    session.command("restore --take-over").output().succeeds();
    assert_eq!(session.ask("recall"), "hello\nstall\nqueued");
    assert_eq!(session.history_of("recovered").len(), 1);
}

#[test]
fn a_retry_with_the_same_key_is_delivered_once_even_in_another_sandbox() {
    let world = World::new();
    let first = world.daemon();
    let session = first.agentd("run --mode rpc").detach();
    let send = "send hello --wait --idempotency-key k1";
    let reply = session.call(send);
    assert_eq!(session.call(send), reply);
    session.hibernate();
    first.kill_and_delete_state();

    let second = world.daemon();
    let session = session.on(&second);
    assert_eq!(session.call(send), reply);
    session.command("send other --idempotency-key k1").output().is_refused(1);
    assert_eq!(session.ask("recall"), "hello");
}

#[test]
fn a_message_sent_while_the_session_is_hibernating_is_delivered_once() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    let mut events = session.events();
    events.until_state("idle");
    // This slows the checkpoint, so that the message arrives while it is being taken.
    world.shell("head -c 50000000 /dev/urandom > noise");

    let hibernate = session.command("hibernate").spawn();
    events.until_state("hibernating");
    session.send("racing");
    hibernate.finish();
    session.send("last");
    assert_eq!(session.attach().until_stdout("last\n"), "racing\nlast\n");
}

#[test]
fn one_session_has_one_writer() {
    let world = World::new();
    let owner = world.daemon();
    let other = world.daemon();
    let session = owner.agentd("run --mode rpc -- cat").detach();
    session.ask("one");
    session.attach().until_stdout("one\n");

    let refused = session.on(&other).command("send refused --json").output();
    refused.is_refused_with(1, "SESSION_OWNED_ELSEWHERE");
    session.hibernate();
    session.on(&other).send("two");
    let refused = session.command("send refused --json").output();
    refused.is_refused_with(1, "SESSION_OWNED_ELSEWHERE");
    assert_eq!(session.on(&other).attach().until_stdout("two\n"), "one\ntwo\n");
}

#[test]
fn a_dead_daemons_session_can_be_claimed_once_its_lease_runs_out() {
    let world = World::new();
    let first = world.daemon_with(|serve| serve.words("--lease 3s"));
    let session = first.agentd("run --mode rpc -- cat").detach();
    session.ask("one");
    first.end(Signal::SIGKILL);

    let second = world.daemon_with(|serve| serve.words("--lease 3s"));
    let session = session.on(&second);
    let send = session.command("send two --json --idempotency-key k");
    eventually("the session is claimed", || !send.clone().output().stdout.is_empty());
    session.attach().until_stdout("two\n");
}
