//! What this release does with a session that a later release has written to the store.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

use agentd_checkpoint::{History, Journal, ManifestId, Store, Transaction};
use agentd_tests::grpc::block_on;
use agentd_tests::{Session, World};
use serde_json::{Value, json};

/// An event of a kind that no release has yet.
const UNKNOWN_EVENT: &[u8] = br#"{"from_a_later_release":{"answer":42}}"#;

async fn highest_record(world: &World, session: &Session) -> (Store, Journal, Value) {
    let store = Store::open(world.store.to_str().unwrap()).await.unwrap();
    let store = store.with_prefix(&session.reference).with_layer(&session.reference);
    let mut journal = Journal::new(store.clone());
    let (_, payload) = journal.head().await.unwrap().unwrap();
    (store, journal, serde_json::from_slice(&payload).unwrap())
}

async fn history_of(store: Store, payload: &Value) -> History {
    let manifest: ManifestId =
        serde_json::from_value(payload["record"]["manifest"].clone()).unwrap();
    History::open(store, Some(&manifest)).await.unwrap()
}

/// Commits to a sleeping session as a later release might: with a new event, a new field in its
/// record, and these required features.
fn commit_as_a_later_release(world: &World, session: &Session, features: &[&str]) {
    block_on(async {
        let (store, mut journal, mut payload) = highest_record(world, session).await;
        let mut transaction = Transaction::begin(&history_of(store, &payload).await);
        transaction.require_features(features.iter().copied());
        let seq = payload["record"]["last_seq"].as_u64().unwrap() + 1;
        let length = u32::try_from(UNKNOWN_EVENT.len()).unwrap();
        let frame =
            [&length.to_le_bytes()[..], &seq.to_le_bytes(), &[0; 8], &[3], UNKNOWN_EVENT].concat();
        transaction.put_attachment(&format!("log/{seq:020}"), frame.into()).await.unwrap();
        let history = transaction.prepare(usize::MAX).await.unwrap().history;

        payload["record"]["manifest"] = json!(history.manifest_id());
        payload["record"]["last_seq"] = json!(seq);
        payload["record"]["summary"]["from_a_later_release"] = json!(42);
        journal.append(payload.to_string().into()).await.unwrap();
    });
}

#[test]
fn an_unknown_event_and_an_unknown_field_are_kept_and_passed_over() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.ask("before");
    session.hibernate();
    let events_before = session.history();
    commit_as_a_later_release(&world, &session, &[]);

    assert_eq!(session.history(), events_before);
    session.call("verify");
    session.ask("after");
    assert_eq!(session.attach().until_stdout("after\n"), "before\nafter\n");
    session.hibernate();
    assert!(session.history_of("gap").is_empty());

    block_on(async {
        let (store, _, payload) = highest_record(&world, &session).await;
        assert_eq!(payload["record"]["summary"]["from_a_later_release"], 42);
        let history = history_of(store, &payload).await;
        let mut stored = Vec::new();
        for (name, _) in history.attachments() {
            stored.extend(history.attachment(name).await.unwrap().unwrap());
        }
        assert!(stored.windows(UNKNOWN_EVENT.len()).any(|bytes| bytes == UNKNOWN_EVENT));
    });
}

#[test]
fn a_session_that_needs_an_unknown_feature_is_listed_but_never_woken() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- cat").detach();
    session.hibernate();
    commit_as_a_later_release(&world, &session, &["time-travel"]);

    assert_eq!(daemon.sessions()[0]["ref"], session.reference);
    for command in ["send --json hello", "restore --json", "fork --json", "verify --json"] {
        let refusal = session.command(command).output();
        refusal.is_refused_with(1, "CHECKPOINT_UNSUPPORTED").mentions("time-travel");
    }
    assert_eq!(daemon.sessions().len(), 1);
    assert_eq!(daemon.sessions()[0]["state"], "hibernated");
}
