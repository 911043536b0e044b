//! Required features: how they are stored, and what inherits them.

use std::fs;

use agentd_checkpoint::{History, Transaction};
use agentd_types::ErrorCode;

use crate::encryption::encrypt;
use crate::fixture::Fixture;

/// The version byte in the envelope of the fixture's manifest.
fn manifest_version(fixture: &Fixture) -> u8 {
    let mut objects = fixture.used_objects();
    objects.retain(|path| path.extension().unwrap() == "manifest");
    fs::read(&objects[0]).unwrap()[6]
}

fn names(history: &History) -> Vec<&str> {
    history.required_features().iter().map(String::as_str).collect()
}

async fn require(fixture: &mut Fixture, names: &[&str]) {
    let mut transaction = Transaction::begin(&fixture.history);
    transaction.require_features(names.iter().copied());
    fixture.commit_transaction(transaction).await;
}

#[tokio::test]
async fn features_need_no_checkpoint_and_are_inherited_by_commits_and_forks() {
    for is_encrypted in [false, true] {
        let mut fixture = Fixture::new().await;
        if is_encrypted {
            encrypt(&mut fixture).await;
        }
        require(&mut fixture, &[]).await;
        assert_eq!(manifest_version(&fixture), 1);

        require(&mut fixture, &["hosts"]).await;
        assert_eq!(manifest_version(&fixture), 2);
        fixture.history = fixture.reopen().await.unwrap();
        assert_eq!(names(&fixture.history), ["hosts"]);
        assert!(fixture.history.checkpoints().is_empty());

        require(&mut fixture, &["budget", "hosts"]).await;
        fixture.write("file", "bytes");
        fixture.round_trip().await;
        assert_eq!(names(&fixture.reopen().await.unwrap()), ["budget", "hosts"]);

        let destination = fixture.store.with_prefix("fork");
        let id = fixture.history.checkpoints()[0].id;
        let fork = fixture.history.fork(&id, destination.clone()).await.unwrap();
        let fork = History::open(destination, fork.manifest_id()).await.unwrap();
        assert_eq!(names(&fork), ["budget", "hosts"]);
        fork.verify().await.unwrap();
    }
}

#[tokio::test]
async fn too_many_features_or_too_long_a_name_is_refused() {
    let fixture = Fixture::new().await;
    let too_many: Vec<_> = (0..=1024).map(|number| number.to_string()).collect();
    for names in [too_many, vec!["n".repeat(1025)]] {
        let mut transaction = Transaction::begin(&fixture.history);
        transaction.require_features(names);
        assert_eq!(transaction.prepare(1).await.unwrap_err().code(), ErrorCode::LimitExceeded);
    }
}
