//! SIGKILL to the daemon loses no message. `CRASH_ROUNDS` and `CRASH_SEED` make a long run.

use std::time::Instant;
use std::{env, thread};

use agentd_tests::{SeededRng, Session, Signal, World, eventually, model};
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

const MESSAGES_PER_ROUND: usize = 3;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("the setting is a number"))
}

/// Sends each message until it is acknowledged, with its text as its idempotency key. It waits for
/// the last one's turn to end, so that no message is still pending during the next round's crashes.
fn send_all(session: &Session, messages: &[String]) {
    for message in messages {
        let words = if Some(message) == messages.last() { "send --wait" } else { "send" };
        let send = session.command(words).arg(message).arg("--idempotency-key").arg(message);
        eventually(&format!("{message} is acknowledged"), || send.clone().output().is_success());
    }
}

#[test]
fn every_acknowledged_message_is_in_the_conversation_once_and_in_order_after_sigkill() {
    let rounds = setting("CRASH_ROUNDS", 3);
    let seed = setting("CRASH_SEED", 0);
    let count = (usize::try_from(rounds).unwrap() + 1) * MESSAGES_PER_ROUND;
    let messages: Vec<_> = (0..count).map(|number| format!("message-{number}")).collect();
    let (undisturbed, disturbed) = messages.split_at(MESSAGES_PER_ROUND);
    let mut rng = SeededRng::new(seed);
    let world = World::new();
    let mut daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    session.events().until_state("idle");

    let start = Instant::now();
    send_all(&session, undisturbed);
    let length = start.elapsed();
    for round in disturbed.chunks(MESSAGES_PER_ROUND) {
        daemon = thread::scope(|scope| {
            scope.spawn(|| send_all(&session, round));
            // A second crash happens during the recovery from the first. A third could make a
            // message fail.
            (0..=rng.below(2)).fold(daemon, |daemon, _| {
                thread::sleep(rng.moment_in(length));
                daemon.crash_and_restart()
            })
        });
    }
    assert_eq!(session.ask("recall"), messages.join("\n"), "with CRASH_SEED={seed}");
}

#[test]
fn a_restarted_daemon_delivers_pending_messages_without_a_call() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc stall").detach();
    session.send("queued");
    world.model.request_for("stall");

    let _daemon = daemon.crash_and_restart();
    world.model.release();
    assert_eq!(world.model.request_for("queued").earlier, ["stall"]);
    assert_eq!(session.history_of("recovered").len(), 1);
    assert!(session.history_of("messageDelivered").iter().any(|event| event["delivery"] == 2));
}

#[test]
fn a_restarted_daemon_delivers_pending_messages_once_a_failing_store_is_back() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc stall").detach();
    session.send("queued");
    world.model.request_for("stall");
    let journal = world.store.join(&session.reference).join("journal");
    let obstacle = world.directory("aside").join("file");
    world.write(&obstacle, "");
    let swap = || renameat2(AT_FDCWD, &journal, AT_FDCWD, &obstacle, RenameFlags::RENAME_EXCHANGE);

    swap().unwrap();
    let daemon = daemon.crash_and_restart();
    daemon.until_logged("cannot recover");
    swap().unwrap();
    world.model.release();
    assert_eq!(world.model.request_for("queued").earlier, ["stall"]);
}

#[test]
fn a_restarted_daemon_deletes_the_temporary_files_of_a_session_that_has_moved_on() {
    let world = World::new();
    let first = world.daemon();
    let script = r#"touch "$HOME/unsaved" "$TMPDIR/litter"; echo ready; exec cat"#;
    let session = first.agentd("run --mode rpc").sh(script).detach();
    session.attach().until_stdout("ready");
    session.call("checkpoint");
    let private = first.state_dir.join("sessions").join(&session.reference);
    assert!(private.join("tmp/litter").exists());

    first.signal(Signal::SIGSTOP);
    let second = world.daemon();
    session.on(&second).call("restore --take-over");
    let _first = first.crash_and_restart();
    eventually("the temporary files are gone", || !private.join("tmp").exists());
    assert!(private.join("home/unsaved").exists());
}

#[test]
fn a_message_fails_after_three_deliveries_that_end_in_a_crash() {
    let world = World::new();
    let mut daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc").detach();
    let send = session.command("send stall --idempotency-key k");
    send.clone().output().succeeds();
    session.send("queued");
    let stalls = || world.model.requests().iter().filter(|call| call.message == "stall").count();
    for delivery in 1..=3 {
        eventually("the model is called", || stalls() == delivery);
        daemon = daemon.crash_and_restart();
    }

    assert_eq!(session.ask("hello"), model::answer("hello", 1));
    assert_eq!(stalls(), 3);
    send.words("--wait").output().exits(1);
    let retired = session.history_of("messageRetired");
    let outcomes: Vec<_> = retired.iter().map(|event| &event["outcome"]).collect();
    assert_eq!(outcomes, ["failed", "done", "done"]);
}

#[test]
fn another_daemon_lists_the_owner_and_the_pending_messages_of_a_crashed_session() {
    let world = World::new();
    let owner = world.daemon();
    let session = owner.agentd("run --mode rpc stall").detach();
    session.send("queued");
    world.model.request_for("stall");
    let address = session.call("inspect")["owner"].clone();
    assert!(address.is_string(), "{address}");
    owner.end(Signal::SIGKILL);

    let listed = world.daemon().sessions();
    assert_eq!(listed.len(), 1);
    assert_eq!(listed[0]["ref"], session.reference);
    assert_eq!(listed[0]["owner"], address);
    assert_eq!(listed[0]["pendingMessages"], 2);
}
