//! The index's pages and its sweep, on more sessions than one request lists.

use agentd_checkpoint::Store;
use agentd_types::{Mode, SessionRef, Spec};
use futures_util::future::join_all;
use tempfile::TempDir;

use super::{IndexSweeper, SessionIndex, sets::NAMES_PER_REQUEST};
use crate::{Labels, StoredSession, Summary, Workspace, tests::writer};

async fn open() -> (TempDir, Store, SessionIndex) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().to_str().unwrap()).await.unwrap();
    (directory, store.clone(), SessionIndex::new(store))
}

fn reference(number: usize) -> SessionRef {
    format!("hs1_{number:04}").parse().unwrap()
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// Writes a session as the first release does, with nothing in the index.
async fn create(store: &Store, reference: SessionRef, labels: Labels) {
    let summary =
        Summary { labels, ..Summary::new(Mode::Rpc, "plain".into(), Workspace::default()) };
    let store = store.with_prefix(reference.as_str());
    let new = StoredSession::prepare_new(reference, store, Spec::new(Mode::Rpc, "plain"), summary)
        .await
        .unwrap();
    writer(new.stored).create(new.spec).await.unwrap();
}

async fn list(index: &SessionIndex, labels: &Labels, limit: usize) -> Vec<String> {
    let mut names = Vec::new();
    let mut after = None;
    loop {
        let page = index.page(labels, &[], after.as_deref(), limit).await.unwrap();
        assert!(page.names.len() <= limit);
        names.extend(page.names);
        after = page.next;
        if after.is_none() {
            return names;
        }
    }
}

#[tokio::test]
async fn a_large_store_is_indexed_and_later_sessions_are_found_a_part_at_a_time() {
    let (_directory, store, index) = open().await;
    let count = NAMES_PER_REQUEST + 20;
    let common = labels(&[("all", "yes")]);
    let rare = labels(&[("all", "yes"), ("rare", "yes")]);
    let labels_of = |number| if number % 101 == 0 { rare.clone() } else { common.clone() };
    join_all((0..count).map(|number| create(&store, reference(number), labels_of(number)))).await;
    index.start_if_store_is_empty().await.unwrap();
    let sweeper = IndexSweeper::new(index.clone());
    assert!(!sweeper.is_built_or_start().await.unwrap());
    sweeper.wait_for_background().await;
    assert!(sweeper.is_built_or_start().await.unwrap());

    let every = |step| (0..count).step_by(step).map(|number| reference(number).to_string());
    assert_eq!(list(&index, &Labels::new(), 300).await, Vec::from_iter(every(1)));
    assert_eq!(list(&index, &common, 300).await, Vec::from_iter(every(1)));
    for limit in [4, 300] {
        assert_eq!(list(&index, &rare, limit).await, Vec::from_iter(every(101)));
    }

    let late = labels(&[("late", "yes")]);
    create(&store, "hs1_0".parse().unwrap(), late.clone()).await;
    create(&store, "hs1_z".parse().unwrap(), late.clone()).await;
    sweeper.advance().await.unwrap();
    assert_eq!(list(&index, &late, 9).await, ["hs1_0"]);
    sweeper.advance().await.unwrap();
    sweeper.wait_for_background().await;
    assert_eq!(list(&index, &late, 9).await, ["hs1_0", "hs1_z"]);
}

#[tokio::test]
async fn a_label_that_another_caller_has_set_again_stays_in_the_index() {
    let (_directory, store, index) = open().await;
    let kept = labels(&[("kept", "1")]);
    let both = labels(&[("kept", "1"), ("dropped", "1")]);
    create(&store, reference(0), kept.clone()).await;
    index.add_session(&reference(0), &both).await.unwrap();

    index.reconcile_labels(&reference(0), &both, &Labels::new()).await.unwrap();
    assert_eq!(list(&index, &kept, 9).await, ["hs1_0000"]);
    assert_eq!(list(&index, &both, 9).await, [""; 0]);
}
