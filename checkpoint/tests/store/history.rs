//! Forks, diffs, verification and progress.

use std::fs;
use std::os::unix::fs::symlink;

use agentd_checkpoint::ChangeKind::{Added, Metadata, Modified, Removed};
use agentd_checkpoint::{
    ChangeKind, CheckpointId, History, Progress, StatCache, Store, Transaction,
};
use agentd_types::ErrorCode;
use tokio::sync::mpsc;

use crate::export::export;
use crate::fixture::{Fixture, chmod, random_bytes, roots};
use crate::snapshot::snapshot;

async fn open_prefix(fixture: &Fixture, name: &str) -> Store {
    Store::open(fixture.temp.join("store").to_str().unwrap()).await.unwrap().with_prefix(name)
}

async fn diff(
    fixture: &Fixture,
    from: &CheckpointId,
    to: &CheckpointId,
) -> Vec<(String, ChangeKind)> {
    let (sender, mut changes) = mpsc::channel(100);
    fixture.history.diff(from, to, "work", sender).await.unwrap();
    let changes = std::iter::from_fn(|| changes.try_recv().ok());
    let described = changes.map(|change| {
        let suffix = if change.is_directory { "/".into() } else { format!(" {}", change.size) };
        (format!("{}{suffix}", change.path.display()), change.kind)
    });
    described.collect()
}

#[tokio::test]
async fn a_fork_takes_only_what_it_needs_and_outlives_its_source() {
    let mut fixture = Fixture::new().await;
    fixture.write("kept", random_bytes(1, 100_000));
    let dropped = fixture.write("dropped", random_bytes(2, 2_000_000));
    fixture.commit().await;
    fs::remove_file(dropped).unwrap();
    fs::hard_link(
        fixture.write("directory/new", random_bytes(3, 500_000)),
        fixture.work.join("link"),
    )
    .unwrap();
    let mut transaction = Transaction::begin(&fixture.history);
    let tree = fixture.capture(&mut transaction).await;
    let id = transaction.add_checkpoint(tree, Some("label".into()), "note".into()).unwrap();
    transaction.put_attachment("attachment", "bytes".into()).await.unwrap();
    fixture.commit_transaction(transaction).await;
    let forked = snapshot(&fixture.work);
    fixture.write("later", "not in the fork");
    fixture.commit().await;

    let into = open_prefix(&fixture, "two").await;
    let fork = fixture.history.fork(&id, into.clone()).await.unwrap();
    fs::remove_dir_all(fixture.temp.join("store/one")).unwrap();

    let fork = History::open(into, fork.manifest_id()).await.unwrap();
    let resume = fork.resume_checkpoint().unwrap();
    assert_eq!((resume.id, &resume.label, &resume.metadata[..]), (id, &None, &b"note"[..]));
    let report = fork.verify().await.unwrap();
    assert_eq!((report.checkpoints, fork.attachments().count()), (1, 0));
    assert!((600_000..650_000).contains(&report.bytes), "{report:?}");
    let copy = fixture.temp.join("copy");
    fork.restore(&id, &roots(&copy), &StatCache::default()).await.unwrap();
    assert_eq!(snapshot(&copy), forked);
}

#[tokio::test]
async fn a_diff_names_each_change_in_order() {
    let mut fixture = Fixture::new().await;
    for path in ["edited", "gone/file", "mode", "quiet/rewritten", "same/file", "type/file"] {
        fixture.write(path, "one");
    }
    symlink("a", fixture.work.join("link")).unwrap();
    let from = fixture.commit().await;
    crate::fixture::wait_for_clock_tick().await;
    fixture.write("edited", "two");
    fixture.write("new/file", "four");
    fixture.write("quiet/rewritten", "one");
    chmod(&fixture.work.join("mode"), 0o700);
    chmod(&fixture.work.join("same"), 0o711);
    fs::remove_file(fixture.work.join("link")).unwrap();
    symlink("b", fixture.work.join("link")).unwrap();
    fs::remove_dir_all(fixture.work.join("gone")).unwrap();
    fs::remove_dir_all(fixture.work.join("type")).unwrap();
    fixture.write("type", "");
    let to = fixture.commit().await;

    let expected = [
        ("edited 3", Modified),
        ("gone/", Removed),
        ("gone/file 3", Removed),
        ("link 0", Modified),
        ("mode 3", Metadata),
        ("new/", Added),
        ("new/file 4", Added),
        ("quiet/rewritten 3", Metadata),
        ("same/", Metadata),
        ("type 0", Modified),
        ("type/file 3", Removed),
    ];
    assert_eq!(
        diff(&fixture, &from, &to).await,
        expected.map(|(path, kind)| (path.to_owned(), kind))
    );
    assert_eq!(diff(&fixture, &to, &to).await, []);
    let (unread, _) = mpsc::channel(1);
    fixture.history.diff(&from, &to, "work", unread).await.unwrap();
}

#[tokio::test]
async fn verification_names_any_damaged_or_missing_object() {
    let mut fixture = Fixture::new().await;
    for seed in 0..2 {
        fixture.write("file", random_bytes(seed, 100));
        fixture.commit().await;
    }
    let report = fixture.history.verify().await.unwrap();
    assert_eq!((report.checkpoints, report.objects), (2, fixture.used_objects().len() as u64));

    for object in fixture.used_objects() {
        let intact = fs::read(&object).unwrap();
        let flipped = (0..intact.len()).step_by(7).map(|position| {
            let mut bytes = intact.clone();
            bytes[position] ^= 1;
            bytes
        });
        let resized = [intact[..intact.len() - 1].to_vec(), [&intact[..], b"!"].concat()];
        for damaged in flipped.chain(resized).map(Some).chain([None]) {
            damaged
                .map_or_else(|| fs::remove_file(&object), |bytes| fs::write(&object, bytes))
                .unwrap();
            let error = fixture.history.verify().await.unwrap_err();
            assert_eq!(error.code(), ErrorCode::CheckpointCorrupt);
            assert!(error.to_string().contains(object.file_name().unwrap().to_str().unwrap()));
        }
        fs::write(&object, intact).unwrap();
    }
}

#[tokio::test]
async fn a_fork_does_not_copy_damage() {
    let mut fixture = Fixture::new().await;
    fixture.write("file", random_bytes(1, 100_000));
    let id = fixture.commit().await;
    let pack =
        fixture.objects("data").into_iter().max_by_key(|path| path.metadata().unwrap().len());
    let pack = pack.unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    bytes[50_000] ^= 1;
    fs::write(pack, bytes).unwrap();
    let error = fixture.history.fork(&id, open_prefix(&fixture, "two").await).await.unwrap_err();
    assert_eq!(error.code(), ErrorCode::CheckpointCorrupt);
}

#[tokio::test]
async fn every_long_operation_reports_all_its_bytes() {
    let mut fixture = Fixture::new().await;
    fixture.write("file", random_bytes(1, 300_000));
    let reports: [Progress; 5] = Default::default();
    fixture.history = fixture.history.with_progress(reports[0].clone());
    let id = fixture.commit().await;
    fixture.history.verify().await.unwrap();
    let reporting = |position: usize| fixture.history.with_progress(reports[position].clone());
    reporting(1).restore(&id, &roots(&fixture.temp.join("copy")), &fixture.cache).await.unwrap();
    reporting(2)
        .fork(&id, open_prefix(&fixture, "two").await)
        .await
        .unwrap()
        .verify()
        .await
        .unwrap();
    export(&reporting(3), &id).await;
    reporting(4).verify().await.unwrap();
    for report in &reports {
        assert!((300_000..310_000).contains(&report.total()), "{reports:?}");
        assert_eq!(report.done(), report.total());
    }
}
