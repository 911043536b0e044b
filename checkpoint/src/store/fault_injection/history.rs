//! Forks and garbage collections with a failure at each store operation, and the reads of an
//! export.

use std::fs;

use agentd_types::ErrorCode;
use tokio::sync::mpsc;

use super::backend::{FailureMode, FaultyBackend};
use super::fixture::{Session, wake, write_random_bytes};
use crate::History;
use crate::store::Folder;

#[tokio::test]
async fn a_fork_that_meets_a_failure_reports_it_or_is_complete() {
    let temp = tempfile::tempdir().unwrap();
    let (store, backend) = FaultyBackend::open(&temp.path().join("store")).await;
    let work = temp.path().join("work");
    let mut source = Session::new(store.with_prefix("source")).await;
    write_random_bytes(&work.join("kept"), 0, 1000);
    for seed in [1, 2] {
        write_random_bytes(&work.join("replaced"), seed, 50_000);
        source.commit(&work).await.unwrap();
    }
    let id = source.history().resume_checkpoint().unwrap().id;

    for (step, mode) in FailureMode::at_each_step() {
        let history = History::open(store.with_prefix("source"), source.history().manifest_id());
        let history = history.await.unwrap();
        backend.fail(step..step + 1, mode);
        let fork = history.fork(&id, store.with_prefix(&format!("{step}-{mode:?}"))).await;
        let operations = backend.reset();
        match &fork {
            Ok(fork) => assert_eq!(fork.verify().await.unwrap().checkpoints, 1),
            Err(error) => assert_eq!(error.code(), ErrorCode::StoreUnavailable),
        }
        source.history().verify().await.unwrap();
        if step >= operations.len() {
            // With no layer to share, the fork writes a pack and the manifest.
            assert_eq!(operations.iter().filter(|name| **name == "create").count(), 2);
            assert!(fork.is_ok());
            break;
        }
    }
}

#[tokio::test]
async fn a_collection_that_meets_a_failure_loses_nothing_and_the_next_one_finishes() {
    let temp = tempfile::tempdir().unwrap();
    let (store, backend) = FaultyBackend::open(&temp.path().join("store")).await;
    let work = temp.path().join("work");
    let woken = temp.path().join("woken");
    write_random_bytes(&work.join("kept"), 0, 1000);

    for (step, mode) in FailureMode::at_each_step() {
        let store = store.with_prefix(&format!("{step}-{mode:?}"));
        let mut session = Session::new(store.clone()).await;
        write_random_bytes(&work.join("dead"), 1, 1_200_000);
        session.commit(&work).await.unwrap();
        fs::remove_file(work.join("dead")).unwrap();

        backend.fail(step..usize::MAX, mode);
        let outcome = session.commit(&work).await;
        let operations = backend.reset();
        wake(&store, &woken).await.unwrap();
        assert_eq!(fs::read(woken.join("kept")).unwrap(), fs::read(work.join("kept")).unwrap());
        if let Err(error) = outcome {
            assert_eq!(error.code(), ErrorCode::StoreUnavailable);
            session.commit(&work).await.unwrap();
        }
        let report = session.history().verify().await.unwrap();
        let objects = store.list(Folder::Data).await.unwrap();
        assert!(report.bytes < 10_000, "{report:?}");
        // The manifest before the newest stays too.
        assert_eq!(objects.len() as u64, report.objects + 1);
        if step >= operations.len() {
            break;
        }
    }
}

#[tokio::test]
async fn an_export_does_not_read_once_for_each_file() {
    let temp = tempfile::tempdir().unwrap();
    let (store, backend) = FaultyBackend::open(&temp.path().join("store")).await;
    let work = temp.path().join("work");
    let mut session = Session::new(store).await;
    for seed in 0..200 {
        write_random_bytes(&work.join(format!("{}/{seed}", seed % 9)), seed, 20_000);
    }
    session.commit(&work).await.unwrap();

    backend.reset();
    let (tar, _pieces) = mpsc::channel(16);
    let id = session.history().resume_checkpoint().unwrap().id;
    session.history().export(&id, "work", tar).await.unwrap();
    assert_eq!(backend.reset(), ["read", "read"]);
}
