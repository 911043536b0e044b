//! Retention, attachments, and a store that does not grow without bound.

use agentd_checkpoint::Transaction;
use bytes::Bytes;

use crate::fixture::{Fixture, noise, roots, settle};
use crate::snapshot::snapshot;

#[tokio::test]
async fn a_thousand_small_commits_keep_the_store_small_and_what_is_retained_whole() {
    let mut f = Fixture::new().await;
    f.keep_last = 3;
    f.write("constant/file", noise(u64::MAX, 300_000));
    let (mut kept, mut uploaded) = (Vec::new(), 0);
    for turn in 0..1000 {
        f.write(format!("edited/{}", turn % 5), noise(turn, 4000));
        let mut draft = Transaction::begin(&f.history);
        let tree = f.capture(&mut draft).await;
        let id = draft
            .add_checkpoint(tree, (turn == 10).then(|| "label".into()), "note".into())
            .unwrap();
        if turn == 20 {
            draft.set_resume_checkpoint(&id).unwrap();
        }
        draft.put_attachment("log", turn.to_string().into()).await.unwrap();
        f.seal(draft).await;
        if [10, 20, 997, 998, 999].contains(&turn) {
            kept.push((id, snapshot(&f.work)));
        }
        uploaded += f.uploaded;
        assert!(f.objects("data").len() <= 14 && f.stored_bytes() < 1_500_000, "turn {turn}");
    }
    assert!(uploaded < 30_000_000, "{uploaded}");

    let history = f.reopen().await.unwrap();
    assert_eq!(history.resume_checkpoint().unwrap().id, kept[1].0);
    assert_eq!(history.checkpoints().len(), kept.len());
    assert_eq!(history.checkpoints()[0].label.as_deref(), Some("label"));
    assert_eq!(history.attachment("log").await.unwrap().unwrap(), "999");
    for ((id, expected), checkpoint) in kept.iter().zip(history.checkpoints()) {
        assert_eq!((&checkpoint.id, &checkpoint.metadata[..]), (id, &b"note"[..]));
        f.restore(id, &roots(&f.work)).await.unwrap();
        assert_eq!(&snapshot(&f.work), expected);
    }
}

#[tokio::test]
async fn a_deleted_file_is_reclaimed_and_stored_again_if_it_comes_back() {
    let mut f = Fixture::new().await;
    f.keep_last = 1;
    f.write("small", "stays");
    let large = f.write("large", noise(1, 6 << 20));
    f.commit().await;
    std::fs::remove_file(large).unwrap();
    f.round_trip().await;
    assert!(f.stored_bytes() < 10_000);
    f.write("large", noise(1, 6 << 20));
    f.round_trip().await;
}

#[tokio::test]
async fn ten_edits_upload_little_and_none_upload_only_a_manifest() {
    let mut f = Fixture::new().await;
    let name = |number: u64| format!("{}/{number}", number % 50);
    for number in 0..2000 {
        f.write(name(number), noise(number, 2000));
    }
    settle().await;
    f.commit().await;
    f.commit().await;
    assert_eq!(f.objects("data").len(), 2);
    for number in 0..10 {
        f.write(name(number), noise(number + 2000, 2000));
    }
    f.round_trip().await;
    assert!(f.uploaded < 64 << 10, "{}", f.uploaded);
}

#[tokio::test]
async fn attachments_carry_over_until_they_are_detached() {
    let mut f = Fixture::new().await;
    let large = Bytes::from(noise(1, 3 << 20));
    let mut draft = Transaction::begin(&f.history);
    for (name, bytes) in
        [("large", large.clone()), ("copy", large.clone()), ("empty", Bytes::new())]
    {
        draft.put_attachment(name, bytes).await.unwrap();
    }
    let refused = draft.put_attachment("huge", vec![0; (64 << 20) + 1].into()).await;
    assert_eq!(refused.unwrap_err().code(), "LIMIT_EXCEEDED");
    f.seal(draft).await;
    assert!(f.uploaded < 4 << 20);

    let mut draft = Transaction::begin(&f.history);
    draft.remove_attachment("copy");
    f.seal(draft).await;
    let history = f.reopen().await.unwrap();
    assert_eq!(history.attachments().collect::<Vec<_>>(), [("empty", 0), ("large", 3 << 20)]);
    for (name, expected) in [("large", Some(large)), ("empty", Some(Bytes::new())), ("copy", None)]
    {
        assert!(history.attachment(name).await.unwrap() == expected, "{name}");
    }

    let mut draft = Transaction::begin(&history);
    draft.remove_attachment("large");
    f.seal(draft).await;
    assert!(f.stored_bytes() < 1000);
}

#[tokio::test]
async fn a_collector_that_was_paused_deletes_nothing_live() {
    let mut f = Fixture::new().await;
    f.keep_last = 0;
    f.write("file", noise(1, 2 << 20));
    let mut draft = Transaction::begin(&f.history);
    let tree = f.capture(&mut draft).await;
    draft.add_checkpoint(tree, None, Bytes::new()).unwrap();
    let paused = draft.prepare(0).await.unwrap();

    (f.history, f.keep_last) = (paused.history, 1);
    let id = f.commit().await;
    paused.garbage.delete().await.unwrap();
    let copy = f.base.join("copy");
    f.restore(&id, &roots(&copy)).await.unwrap();
    assert_eq!(snapshot(&copy), snapshot(&f.work));
}
