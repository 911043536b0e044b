//! What becomes of an agent's output that is too long, or too much.

use agentd_client::v1::{CreateSessionRequest, Mode};
use agentd_tests::eventually;
use serde_json::json;

use super::fixture::{Fixture, READY};
use super::{KIB, MIB, text};

#[test]
fn a_line_longer_than_a_message_arrives_whole_although_it_was_held_for_the_handshake() {
    let fixture = Fixture::new();
    let length = 17 * MIB;
    let session =
        fixture.script(&format!("head -c {length} /dev/zero; echo; {READY}; cat >/dev/null"));
    let attach = fixture.agentd("session attach --no-follow").arg(&session.reference);
    eventually("all has come", || attach.clone().output().succeeds().stdout.len() == length + 1);
    fixture.finish();
}

#[test]
fn long_texts_are_cut() {
    let fixture = Fixture::new();
    fixture
        .world
        .write("answer", format!("{}\n", json!({ "done": true, "text": text(4 * MIB + 1) })));
    let session = fixture.script(&format!("read hello; {READY}; read go; cat answer; cat"));
    let answer = session.ask("go");
    assert!((4 * MIB - KIB..=4 * MIB).contains(&answer.matches('x').count()));

    fixture.session.ask(&text(4 * KIB + 1));
    fixture.session.attach().until_stdout("x\n");
    let logs = fixture.agentd("session logs REF --json").output().json();
    let shown = logs.as_array().unwrap().iter().filter(|line| line["type"] == "stdout");
    let lengths: Vec<_> = shown.map(|line| line["text"].as_str().unwrap().len()).collect();
    assert_eq!(lengths, ["before".len(), 4 * KIB, 1]);

    let service = format!("head -c {} /dev/zero; echo end; exec sleep 600", 9 * MIB);
    let service = fixture.agentd("exec REF --background --json").sh(service).output().json();
    let log = service["logPath"].as_str().unwrap();
    eventually("the service has written all", || {
        std::fs::read(log).is_ok_and(|kept| kept.ends_with(b"end\n"))
    });
    assert!(
        fixture.world.read(log).len() < 2 * MIB
            && fixture.world.read(format!("{log}.1")).len() > MIB
    );
    let kept = fixture.agentd("exec logs REF").arg(service["id"].as_str().unwrap()).output();
    assert!((MIB / 2..2 * MIB).contains(&kept.succeeds().stdout.len()));
    fixture.finish();
}

#[test]
fn approvals_past_a_limit_are_cancelled_and_the_rest_can_be_listed() {
    let fixture = Fixture::new();
    let ask =
        |id: &str, length| format!("{}\n", json!({ "ask": true, "id": id, "text": text(length) }));
    let start = |name: &str, asks: String| {
        let session = fixture.script(&format!("read hello; {READY}; read go; cat {name} -"));
        session.events().until_state("idle");
        fixture.world.write(name, asks);
        session.send("go");
        session
    };
    let open = |reference: &str| {
        fixture.run(fixture.client.get_session(reference)).unwrap().approvals.len()
    };

    let many = start("many", (0..=256).map(|n| ask(&n.to_string(), 1)).collect());
    let attach = many.attach();
    attach.until_stdout(r#"{"no":"256"}"#);
    assert_eq!(open(&many.reference), 256);
    many.call("interrupt");
    attach.until_stdout(r#"{"abort":true}"#);

    let large = ask("a", 3 * MIB) + &ask("b", 2 * MIB) + &ask("c", 3 * MIB) + &ask("d", 1);
    let large = start("large", large);
    eventually("all but the third are open", || open(&large.reference) == 3);

    // A page that lists a few such sessions would be larger than a gRPC message may be.
    let r#ref = "hs1_z".into();
    let mode = Mode::Rpc.into();
    let last =
        CreateSessionRequest { r#ref, mode, command: vec!["cat".into()], ..Default::default() };
    fixture.run(fixture.client.create_session(last)).unwrap();
    let page = fixture.run(fixture.client.list_sessions_page(Default::default())).unwrap();
    assert_eq!(page.next_page_token, large.reference);
    assert_eq!(fixture.run(fixture.client.list_sessions()).unwrap().len(), 4);
    fixture.finish();
}

#[test]
fn inspect_counts_the_processes_that_it_leaves_out() {
    let fixture = Fixture::new();
    let crowd = "for n in $(seq 1000); do sleep 600 & done";
    let session =
        fixture.daemon.agentd("run --mode rpc").sh(format!("{crowd}; echo up; wait")).detach();
    session.attach().until_stdout("up\n");
    let inspected = fixture.run(fixture.client.inspect_session(&session.reference)).unwrap();
    assert_eq!((inspected.processes.len(), inspected.omitted_processes), (1000, 1));
    session.call("destroy");
    fixture.finish();
}
