//! Retention, attachments and garbage collection, which keep a store from growing without bound.

use agentd_checkpoint::Transaction;
use agentd_types::ErrorCode;
use bytes::Bytes;

use crate::fixture::{Fixture, random_bytes, roots, wait_for_clock_tick};
use crate::snapshot::snapshot;

#[tokio::test]
async fn a_thousand_small_commits_keep_the_store_small_and_what_is_retained_whole() {
    let mut fixture = Fixture::new().await;
    fixture.keep_last = 3;
    fixture.write("constant/file", random_bytes(u64::MAX, 300_000));
    let mut kept = Vec::new();
    let mut uploaded = 0;
    for turn in 0..1000 {
        fixture.write(format!("edited/{}", turn % 5), random_bytes(turn, 4000));
        let mut transaction = Transaction::begin(&fixture.history);
        let tree = fixture.capture(&mut transaction).await;
        let id = transaction
            .add_checkpoint(tree, (turn == 10).then(|| "label".into()), "note".into())
            .unwrap();
        if turn == 20 {
            transaction.set_resume_checkpoint(&id).unwrap();
        }
        transaction.put_attachment("log", turn.to_string().into()).await.unwrap();
        fixture.commit_transaction(transaction).await;
        if [10, 20, 997, 998, 999].contains(&turn) {
            kept.push((id, snapshot(&fixture.work)));
        }
        uploaded += fixture.uploaded;
        assert!(
            fixture.objects("data").len() <= 14 && fixture.stored_bytes() < 1_500_000,
            "turn {turn}"
        );
    }
    assert!(uploaded < 30_000_000, "{uploaded}");

    let history = fixture.reopen().await.unwrap();
    assert_eq!(history.resume_checkpoint().unwrap().id, kept[1].0);
    assert_eq!(history.checkpoints().len(), kept.len());
    assert_eq!(history.checkpoints()[0].label.as_deref(), Some("label"));
    assert_eq!(history.attachment("log").await.unwrap().unwrap(), "999");
    for ((id, expected), checkpoint) in kept.iter().zip(history.checkpoints()) {
        assert_eq!((&checkpoint.id, &checkpoint.metadata[..]), (id, &b"note"[..]));
        fixture.restore(id, &roots(&fixture.work)).await.unwrap();
        assert_eq!(&snapshot(&fixture.work), expected);
    }
}

#[tokio::test]
async fn a_deleted_file_is_reclaimed_and_stored_again_if_it_comes_back() {
    let mut fixture = Fixture::new().await;
    fixture.keep_last = 1;
    fixture.write("small", "stays");
    let large = fixture.write("large", random_bytes(1, 6 << 20));
    fixture.commit().await;
    std::fs::remove_file(large).unwrap();
    fixture.round_trip().await;
    assert!(fixture.stored_bytes() < 10_000);
    fixture.write("large", random_bytes(1, 6 << 20));
    fixture.round_trip().await;
}

#[tokio::test]
async fn no_edit_uploads_only_a_manifest_and_ten_edits_upload_little() {
    let mut fixture = Fixture::new().await;
    let name = |number: u64| format!("{}/{number}", number % 50);
    for number in 0..2000 {
        fixture.write(name(number), random_bytes(number, 2000));
    }
    wait_for_clock_tick().await;
    fixture.commit().await;
    fixture.commit().await;
    assert_eq!(fixture.used_objects().len(), 2);
    for number in 0..10 {
        fixture.write(name(number), random_bytes(number + 2000, 2000));
    }
    fixture.round_trip().await;
    assert!(fixture.uploaded < 64 << 10, "{}", fixture.uploaded);
}

#[tokio::test]
async fn attachments_carry_over_until_they_are_removed() {
    let mut fixture = Fixture::new().await;
    let large = Bytes::from(random_bytes(1, 3 << 20));
    let mut transaction = Transaction::begin(&fixture.history);
    for (name, bytes) in
        [("large", large.clone()), ("copy", large.clone()), ("empty", Bytes::new())]
    {
        transaction.put_attachment(name, bytes).await.unwrap();
    }
    let refused = transaction.put_attachment("huge", vec![0; (64 << 20) + 1].into()).await;
    assert_eq!(refused.unwrap_err().code(), ErrorCode::LimitExceeded);
    fixture.commit_transaction(transaction).await;
    assert!(fixture.uploaded < 4 << 20);

    let mut transaction = Transaction::begin(&fixture.history);
    transaction.remove_attachment("copy");
    fixture.commit_transaction(transaction).await;
    let history = fixture.reopen().await.unwrap();
    assert_eq!(history.attachments().collect::<Vec<_>>(), [("empty", 0), ("large", 3 << 20)]);
    for (name, expected) in [("large", Some(large)), ("empty", Some(Bytes::new())), ("copy", None)]
    {
        assert!(history.attachment(name).await.unwrap() == expected, "{name}");
    }

    let mut transaction = Transaction::begin(&history);
    transaction.remove_attachment("large");
    fixture.commit_transaction(transaction).await;
    assert!(fixture.stored_bytes() < 1000);
}

#[tokio::test]
async fn a_collector_that_was_paused_deletes_nothing_live() {
    let mut fixture = Fixture::new().await;
    fixture.keep_last = 0;
    fixture.write("file", random_bytes(1, 2 << 20));
    let mut transaction = Transaction::begin(&fixture.history);
    let tree = fixture.capture(&mut transaction).await;
    transaction.add_checkpoint(tree, None, Bytes::new()).unwrap();
    let paused = transaction.prepare(0).await.unwrap();

    fixture.history = paused.history;
    fixture.keep_last = 1;
    let id = fixture.commit().await;
    paused.garbage.delete().await.unwrap();
    let copy = fixture.temp.join("copy");
    fixture.restore(&id, &roots(&copy)).await.unwrap();
    assert_eq!(snapshot(&copy), snapshot(&fixture.work));
}
