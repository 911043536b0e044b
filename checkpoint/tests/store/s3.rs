//! The journal and commits on a real MinIO and SeaweedFS, and what the S3 store does when things go wrong.

use std::fs;

use agentd_checkpoint::{Error, History, Journal, Store};
use agentd_tests::{Minio, SeaweedFs, without_network};
use agentd_types::ErrorCode;
use futures_util::{StreamExt, stream};

use crate::fixture::{Fixture, random_bytes};
use crate::journal;

async fn open(minio: &Minio) -> Store {
    Store::open_with(&minio.location(), minio.variables()).await.unwrap()
}

#[tokio::test]
async fn minio_conforms() {
    let minio = Minio::start();
    check_conformance(&minio.location(), minio.variables(), 20).await;
}

#[test]
fn seaweedfs_conforms() {
    without_network(|| {
        let _server = SeaweedFs::start();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        // Each writer that loses a race waits a second or more for the server's lock.
        runtime.block_on(check_conformance(SeaweedFs::LOCATION, SeaweedFs::variables(), 3));
    });
}

/// All that agentd needs of a server.
async fn check_conformance(location: &str, variables: Vec<(String, String)>, races: u64) {
    let store = Store::open_with(location, variables.clone()).await.unwrap();
    journal::check_racing_writers(&store.with_prefix("race"), races).await;
    journal::check_stale_writer(&store.with_prefix("displace")).await;
    let nested = Store::open_with(&format!("{location}/top/"), variables).await;
    journal::check_prefix_paging(&nested.unwrap()).await;
    crate::name_set::check_paging(&store).await;
    check_commits_are_restored_and_garbage_is_deleted(&store).await;
}

async fn check_commits_are_restored_and_garbage_is_deleted(store: &Store) {
    let mut fixture = Fixture::new().await;
    fixture.store = store.with_prefix("one");
    fixture.history = History::open(fixture.store.clone(), None).await.unwrap();
    fixture.keep_last = 1;
    fixture.write("large", random_bytes(0, 20 << 20));
    fixture.round_trip().await;
    let first = fixture.history.manifest_id().cloned();
    fixture.write("small", "edited");
    fixture.round_trip().await;
    History::open(fixture.store.clone(), first.as_ref()).await.unwrap();
    fixture.commit().await;
    let collected = History::open(fixture.store.clone(), first.as_ref()).await;
    assert!(matches!(collected, Err(Error::Missing { .. })));
}

#[tokio::test]
async fn listing_and_deleting_go_past_one_page() {
    let minio = Minio::start();
    let store = open(&minio).await.with_prefix("long");
    let mut journal = Journal::new(store.clone());
    journal.append("record".into()).await.unwrap();
    // Each append lists the journal, so copying MinIO's file is much quicker than appending.
    let folder = minio.bucket_directory().join("sessions/long/journal");
    let first = folder.join(format!("{:020}", 1));
    for number in 2..=1100 {
        let copy = folder.join(format!("{number:020}"));
        fs::create_dir(&copy).unwrap();
        fs::copy(first.join("xl.meta"), copy.join("xl.meta")).unwrap();
    }
    let last = journal.head().await.unwrap_err().to_string();
    assert!(last.contains("01100") && last.contains("another number"), "{last}");
    journal.erase().await.unwrap();
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[tokio::test]
async fn a_store_that_is_down_fails_and_the_writer_goes_on_when_it_is_back() {
    let minio = Minio::start();
    let mut journal = Journal::new(open(&minio).await.with_prefix("one"));
    journal.append("before".into()).await.unwrap();
    let outages: [[fn(&Minio); 2]; 2] =
        [[Minio::pause, Minio::resume], [Minio::stop, Minio::restart]];
    for [begin, end] in outages {
        begin(&minio);
        assert_eq!(
            journal.append("during".into()).await.unwrap_err().code(),
            ErrorCode::StoreUnavailable
        );
        end(&minio);
        let number = journal.append("after".into()).await.unwrap();
        assert_eq!(journal.read(number).await.unwrap(), "after");
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_no_credential_is() {
    let minio = Minio::start();
    let good = minio.location();
    let cases = [
        ("s3://absent/x", "AWS_REGION", "", "the bucket does not exist"),
        ("s3://user:test-secret-key@bucket", "AWS_REGION", "", "s3://BUCKET/PREFIX"),
        ("s3://fast--usw2-az1--x-s3/x", "AWS_REGION", "", "use a general purpose bucket"),
        ("s3://bucket/../x", "AWS_REGION", "", "s3://BUCKET/PREFIX"),
        (&good, "AWS_SECRET_ACCESS_KEY", "test-secret-key2", "the credentials are wrong"),
        (&good, "AWS_ACCESS_KEY_ID", "test-access-key2", "the credentials are wrong"),
        (&good, "AWS_ACCESS_KEY_ID", "test-access-key\n2", "AWS_ACCESS_KEY_ID has a character"),
        (&good, "AWS_SECRET_ACCESS_KEY", "", "no credentials"),
        (&good, "AWS_ENDPOINT_URL", "127.0.0.1", "AWS_ENDPOINT_URL must be"),
    ];
    let minio = &minio;
    let check = |(location, name, value, expected): (&str, &str, &str, &'static str)| {
        let others = minio.variables().into_iter().filter(|(other, _)| other != name);
        let variables = others.chain([(name.into(), value.into())]);
        let location = location.to_owned();
        let variables = variables.collect::<Vec<_>>();
        async move {
            let error = Store::open_with(&location, variables).await.unwrap_err();
            let text = format!("{error} {error:?}");
            assert!(text.contains(expected), "{text}");
            assert!(!text.contains(Minio::ACCESS_KEY) && !text.contains(Minio::SECRET_KEY));
        }
    };
    stream::iter(cases).for_each(check).await;
    assert!(!format!("{:?}", open(minio).await).contains(Minio::ACCESS_KEY));
}
