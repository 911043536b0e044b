//! Appends, commits and wakes with a failure at each store operation.

use std::fs;

use agentd_types::ErrorCode;

use super::backend::{FailureMode, FaultyBackend};
use super::fixture::{Session, wake};
use crate::{Error, Journal};

#[tokio::test]
async fn an_append_whose_response_is_lost_is_read_back() {
    let temp = tempfile::tempdir().unwrap();
    let (store, backend) = FaultyBackend::open(temp.path()).await;
    backend.fail(0..1, FailureMode::ResponseLost);
    assert_eq!(Journal::new(store).append("one".into()).await.unwrap().get(), 1);
}

#[tokio::test]
async fn an_append_goes_after_its_own_unconfirmed_record() {
    for (mode, expected) in [(FailureMode::ResponseLost, 2), (FailureMode::RequestLost, 1)] {
        let temp = tempfile::tempdir().unwrap();
        let (store, backend) = FaultyBackend::open(temp.path()).await;
        let mut journal = Journal::new(store);
        backend.fail(0..usize::MAX, mode);
        assert!(matches!(journal.append("one".into()).await, Err(Error::Unavailable { .. })));
        backend.reset();
        let number = journal.append("two".into()).await.unwrap();
        assert_eq!(number.get(), expected);
        assert_eq!(journal.read(number).await.unwrap(), "two");
    }
}

#[tokio::test]
async fn a_failure_at_any_operation_of_a_commit_or_a_wake_loses_nothing() {
    let temp = tempfile::tempdir().unwrap();
    let (store, backend) = FaultyBackend::open(&temp.path().join("store")).await;
    let work = temp.path().join("work");
    let woken = temp.path().join("woken");
    fs::create_dir(&work).unwrap();
    let mut session = Session::new(store.clone()).await;
    session.commit(&work).await.unwrap();

    for (step, mode) in FailureMode::at_each_step().take_while(|(step, _)| *step < 8) {
        let text = format!("{step} {mode:?}");
        fs::write(work.join("file"), &text).unwrap();
        backend.fail(step..usize::MAX, mode);
        let outcome = session.commit(&work).await;
        backend.reset();
        if let Err(error) = outcome {
            assert_eq!(error.code(), ErrorCode::StoreUnavailable);
            wake(&store, &woken).await.unwrap();
            session.commit(&work).await.unwrap();
        }
        backend.fail(step..step + 1, mode);
        if let Err(error) = wake(&store, &woken).await {
            assert_eq!(error.code(), ErrorCode::StoreUnavailable);
        }
        backend.reset();
        wake(&store, &woken).await.unwrap();
        assert_eq!(fs::read_to_string(woken.join("file")).unwrap(), text);
    }
}

#[tokio::test]
async fn a_small_commit_is_a_pack_a_manifest_a_record_two_listings_and_a_delete() {
    let temp = tempfile::tempdir().unwrap();
    let (store, backend) = FaultyBackend::open(&temp.path().join("store")).await;
    let work = temp.path().join("work");
    fs::create_dir(&work).unwrap();
    let mut session = Session::new(store).await;
    session.commit(&work).await.unwrap();
    session.commit(&work).await.unwrap();

    fs::write(work.join("file"), "edited").unwrap();
    backend.reset();
    session.commit(&work).await.unwrap();
    assert_eq!(backend.reset(), ["create", "create", "list", "create", "list", "delete"]);
}
