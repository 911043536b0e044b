//! Forks and collections with a failure at each store operation, and what an export reads.

use std::fs;
use std::path::Path;

use tokio::sync::mpsc;

use super::{Faulty, commit, wake};
use crate::{History, Journal, StatCache, Store};

struct Session {
    history: History,
    journal: Journal,
    cache: StatCache,
}

impl Session {
    async fn new(store: Store) -> Self {
        let history = History::open(store.clone(), None).await.unwrap();
        Self { history, journal: Journal::new(store), cache: StatCache::default() }
    }

    async fn commit(&mut self, work: &Path) -> crate::Result<()> {
        commit(&mut self.history, &mut self.journal, work, &self.cache).await
    }
}

fn write_noise(path: &Path, seed: u8, length: usize) {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Every step, both without effect and with only its answer lost.
fn failures() -> impl Iterator<Item = (usize, bool)> {
    (0..).flat_map(|step| [(step, false), (step, true)])
}

#[tokio::test]
async fn a_fork_that_meets_a_failure_says_so_or_is_whole() {
    let temp = tempfile::tempdir().unwrap();
    let (store, faults) = Faulty::open(&temp.path().join("store")).await;
    let (work, mut source) =
        (temp.path().join("work"), Session::new(store.with_prefix("source")).await);
    write_noise(&work.join("kept"), 0, 1000);
    for seed in [1, 2] {
        write_noise(&work.join("replaced"), seed, 50_000);
        source.commit(&work).await.unwrap();
    }
    let id = source.history.resume_checkpoint().unwrap().id;

    for (step, lands) in failures() {
        let history =
            History::open(store.with_prefix("source"), source.history.manifest_id()).await;
        faults.fail(step..step + 1, lands);
        let fork = history.unwrap().fork(&id, store.with_prefix(&format!("{step}-{lands}"))).await;
        let operations = faults.fail(0..0, false);
        match &fork {
            Ok(fork) => assert_eq!(fork.verify().await.unwrap().checkpoints, 1),
            Err(error) => assert_eq!(error.code(), "STORE_UNAVAILABLE"),
        }
        source.history.verify().await.unwrap();
        if step >= operations.len() {
            // A pack copied whole, one rewritten, and the manifest.
            assert_eq!(operations.iter().filter(|name| **name == "create").count(), 3);
            assert!(fork.is_ok());
            break;
        }
    }
}

#[tokio::test]
async fn a_collection_that_meets_a_failure_loses_nothing_and_the_next_one_finishes() {
    let temp = tempfile::tempdir().unwrap();
    let (store, faults) = Faulty::open(&temp.path().join("store")).await;
    let (work, woken) = (temp.path().join("work"), temp.path().join("woken"));
    write_noise(&work.join("kept"), 0, 1000);

    for (step, lands) in failures() {
        let scope = store.with_prefix(&format!("{step}-{lands}"));
        let mut session = Session::new(scope.clone()).await;
        write_noise(&work.join("dead"), 1, 1_200_000);
        session.commit(&work).await.unwrap();
        fs::remove_file(work.join("dead")).unwrap();

        faults.fail(step..usize::MAX, lands);
        let outcome = session.commit(&work).await;
        let operations = faults.fail(0..0, false);
        wake(&scope, &woken).await.unwrap();
        assert_eq!(fs::read(woken.join("kept")).unwrap(), fs::read(work.join("kept")).unwrap());
        if let Err(error) = outcome {
            assert_eq!(error.code(), "STORE_UNAVAILABLE");
            session.commit(&work).await.unwrap();
        }
        let verified = session.history.verify().await.unwrap();
        let objects = scope.list(crate::store::Folder::Data).await.unwrap();
        assert!(verified.bytes < 10_000, "{verified:?}");
        assert_eq!(objects.len() as u64, verified.objects);
        if step >= operations.len() {
            break;
        }
    }
}

#[tokio::test]
async fn an_export_does_not_read_once_for_each_file() {
    let temp = tempfile::tempdir().unwrap();
    let (store, faults) = Faulty::open(&temp.path().join("store")).await;
    let (work, mut session) = (temp.path().join("work"), Session::new(store).await);
    (0..200).for_each(|seed| write_noise(&work.join(format!("{}/{seed}", seed % 9)), seed, 20_000));
    session.commit(&work).await.unwrap();

    faults.fail(0..0, false);
    let (tar, _pieces) = mpsc::channel(16);
    session
        .history
        .export(&session.history.resume_checkpoint().unwrap().id, "work", tar)
        .await
        .unwrap();
    assert_eq!(faults.fail(0..0, false), ["read", "read"]);
}
