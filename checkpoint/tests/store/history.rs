//! Forks, differences, verification and progress.

use std::fs;
use std::os::unix::fs::symlink;

use agentd_checkpoint::ChangeKind::{Added, Metadata, Modified, Removed};
use agentd_checkpoint::{
    ChangeKind, CheckpointId, History, Progress, StatCache, Store, Transaction,
};
use tokio::sync::mpsc;

use crate::exporting::export;
use crate::fixture::{Fixture, chmod, noise, roots};
use crate::snapshot::snapshot;

async fn scope(f: &Fixture, name: &str) -> Store {
    Store::open(f.base.join("store").to_str().unwrap()).await.unwrap().with_prefix(name)
}

async fn diff(f: &Fixture, from: &CheckpointId, to: &CheckpointId) -> Vec<(String, ChangeKind)> {
    let (sender, mut changes) = mpsc::channel(100);
    f.history.diff(from, to, "work", sender).await.unwrap();
    let changes = std::iter::from_fn(|| changes.try_recv().ok());
    let described = changes.map(|change| match change.is_directory {
        true => (format!("{}/", change.path.display()), change.kind),
        false => (format!("{} {}", change.path.display(), change.size), change.kind),
    });
    described.collect()
}

#[tokio::test]
async fn a_fork_takes_only_what_it_needs_and_outlives_its_source() {
    let mut f = Fixture::new().await;
    f.write("kept", noise(1, 100_000));
    let dropped = f.write("dropped", noise(2, 2_000_000));
    f.commit().await;
    fs::remove_file(dropped).unwrap();
    fs::hard_link(f.write("directory/new", noise(3, 500_000)), f.work.join("link")).unwrap();
    let mut draft = Transaction::begin(&f.history);
    let tree = f.capture(&mut draft).await;
    let id = draft.add_checkpoint(tree, Some("label".into()), "note".into()).unwrap();
    draft.put_attachment("attachment", "bytes".into()).await.unwrap();
    f.seal(draft).await;
    let forked = snapshot(&f.work);
    f.write("later", "not in the fork");
    f.commit().await;

    let into = scope(&f, "two").await;
    let fork = f.history.fork(&id, into.clone()).await.unwrap();
    let again = f.history.fork(&id, into.clone()).await;
    assert_eq!(again.unwrap_err().code(), "INVALID_ARGUMENT");
    fs::remove_dir_all(f.base.join("store/one")).unwrap();

    let fork = History::open(into, fork.manifest_id()).await.unwrap();
    let base = fork.resume_checkpoint().unwrap();
    assert_eq!((base.id, &base.label, &base.metadata[..]), (id, &None, &b"note"[..]));
    let verified = fork.verify().await.unwrap();
    assert_eq!((verified.checkpoints, fork.attachments().count()), (1, 0));
    assert!((600_000..650_000).contains(&verified.bytes), "{verified:?}");
    let copy = f.base.join("copy");
    fork.restore(&id, &roots(&copy), &StatCache::default()).await.unwrap();
    assert_eq!(snapshot(&copy), forked);
}

#[tokio::test]
async fn a_diff_names_each_change_in_order() {
    let mut f = Fixture::new().await;
    for path in ["edited", "gone/file", "mode", "quiet/rewritten", "same/file", "type/file"] {
        f.write(path, "one");
    }
    symlink("a", f.work.join("link")).unwrap();
    let from = f.commit().await;
    crate::fixture::settle().await;
    f.write("edited", "two");
    f.write("new/file", "four");
    f.write("quiet/rewritten", "one");
    chmod(&f.work.join("mode"), 0o700);
    chmod(&f.work.join("same"), 0o711);
    fs::remove_file(f.work.join("link")).unwrap();
    symlink("b", f.work.join("link")).unwrap();
    fs::remove_dir_all(f.work.join("gone")).unwrap();
    fs::remove_dir_all(f.work.join("type")).unwrap();
    f.write("type", "");
    let to = f.commit().await;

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
    assert_eq!(diff(&f, &from, &to).await, expected.map(|(path, kind)| (path.to_owned(), kind)));
    assert_eq!(diff(&f, &to, &to).await, []);
    let (unread, _) = mpsc::channel(1);
    f.history.diff(&from, &to, "work", unread).await.unwrap();
}

#[tokio::test]
async fn verification_names_any_damaged_or_missing_object() {
    let mut f = Fixture::new().await;
    for seed in 0..2 {
        f.write("file", noise(seed, 100));
        f.commit().await;
    }
    let verified = f.history.verify().await.unwrap();
    assert_eq!((verified.checkpoints, verified.objects), (2, f.objects("data").len() as u64));

    for object in f.objects("data") {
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
            let error = f.history.verify().await.unwrap_err();
            assert_eq!(error.code(), "CHECKPOINT_CORRUPT");
            assert!(error.to_string().contains(object.file_name().unwrap().to_str().unwrap()));
        }
        fs::write(&object, intact).unwrap();
    }
}

#[tokio::test]
async fn a_fork_does_not_copy_damage() {
    let mut f = Fixture::new().await;
    f.write("file", noise(1, 100_000));
    let id = f.commit().await;
    let pack = f.objects("data").into_iter().max_by_key(|path| path.metadata().unwrap().len());
    let pack = pack.unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    bytes[50_000] ^= 1;
    fs::write(pack, bytes).unwrap();
    let error = f.history.fork(&id, scope(&f, "two").await).await.unwrap_err();
    assert_eq!(error.code(), "CHECKPOINT_CORRUPT");
}

#[tokio::test]
async fn every_long_operation_reports_all_its_bytes() {
    let mut f = Fixture::new().await;
    f.write("file", noise(1, 300_000));
    let reports: [Progress; 5] = Default::default();
    f.history = f.history.with_progress(reports[0].clone());
    let id = f.commit().await;
    f.history.verify().await.unwrap();
    let reporting = |position: usize| f.history.with_progress(reports[position].clone());
    reporting(1).restore(&id, &roots(&f.base.join("copy")), &f.cache).await.unwrap();
    reporting(2).fork(&id, scope(&f, "two").await).await.unwrap().verify().await.unwrap();
    export(&reporting(3), &id).await;
    reporting(4).verify().await.unwrap();
    for report in &reports {
        assert!((300_000..310_000).contains(&report.total()), "{reports:?}");
        assert_eq!(report.done(), report.total());
    }
}
