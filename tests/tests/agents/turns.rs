//! What a person can do to a turn: interrupt it, steer it, withdraw a message, and show an image.

use agentd_tests::{SleepCommand, World, repository};
use base64::{Engine, engine::general_purpose::STANDARD};

use crate::fixture::{
    UNTIL_GO, assert_contains, last_event, model_has_seen, send, start, text, until_retired,
};
use crate::support_table::{checks, supports};

for_each_agent!(
    an_interrupt_ends_the_turn_and_its_command,
    a_turn_can_be_steered,
    a_message_can_carry_an_image
);

fn an_interrupt_ends_the_turn_and_its_command(world: &World) {
    checks(world, &["Interrupt"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    let sleep = SleepCommand::unique();
    let running = send(&session, &format!("run: {sleep}"));
    sleep.until_running();
    session.events().until("toolCall");

    let queued = send(&session, "never mind");
    session.call(&format!("withdraw {queued}"));
    assert_eq!(until_retired(&session, &queued)["cause"], "withdrawn");
    session
        .command(&format!("withdraw --json {running}"))
        .output()
        .is_refused_with(1, "MESSAGE_NOT_QUEUED");

    session.call("interrupt");
    let retired = until_retired(&session, &running);
    assert_eq!([&retired["outcome"], &retired["cause"]], ["interrupted", "interrupt"]);
    assert_eq!(last_event(&session, "toolResult")["status"], "interrupted");
    sleep.until_gone();

    let waiting = send(&session, "stall");
    world.model.request_for("stall");
    session.call("interrupt");
    assert_eq!(until_retired(&session, &waiting)["outcome"], "interrupted");
    assert_contains(&session.ask("hello"), "You said \"hello\"");
    assert!(!model_has_seen(world, "never mind"));
}

fn a_turn_can_be_steered(world: &World) {
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    let mut events = session.events();
    let first = send(&session, &format!("run: {UNTIL_GO}"));
    events.until("toolCall");
    let steer = session.command("send --steer --json").arg("turn left").output();
    if !supports(world, "Steer a running turn") {
        steer.is_refused_with(1, "INVALID_ARGUMENT").mentions("cannot be steered");
        return;
    }
    assert_eq!(events.until("messageDelivered")["joined"], first);
    world.write("go", "");
    let second = until_retired(&session, &text(&steer.json()["messageId"]));
    assert_eq!(second["outcome"], "done");
    assert_eq!(second["answer"], until_retired(&session, &first)["answer"]);
    // The model saw it before the turn had ended with an answer.
    let request =
        world.model.requests().into_iter().find(|request| request.body.contains("turn left"));
    assert!(
        !request
            .expect("the model saw the message")
            .body
            .contains(agentd_tests::model::TOOL_REPORT)
    );
}

fn a_message_can_carry_an_image(world: &World) {
    checks(world, &["Images"]);
    let daemon = world.daemon();
    let session = start(world, &daemon, "");
    let image = repository().join("tests/fixtures/square.png");
    session.command("send --wait --image").arg(&image).arg("what is this?").output().succeeds();
    assert_eq!(last_event(&session, "messageAccepted")["images"], 1);
    assert!(model_has_seen(world, &STANDARD.encode(std::fs::read(image).expect("read the image"))));
}
