//! A corrupt object is named in the error, and never changes the workspace.

use std::fs;

use agentd_checkpoint::{CaptureOptions, Root, Transaction};
use agentd_types::ErrorCode;

use crate::fixture::{Fixture, random_bytes, roots};
use crate::snapshot::snapshot;

#[tokio::test]
async fn any_flipped_bit_or_short_or_missing_object_leaves_every_root_as_it_was() {
    let mut fixture = Fixture::new().await;
    fixture.write("one/file", "first root");
    fixture.write("two/directory/file", random_bytes(1, 100));
    let both = ["one", "two"].map(|name| Root::new(name, fixture.work.join(name)));
    let id = fixture.commit_roots(&both, &CaptureOptions::default()).await;
    fixture.write("one/file", "in no checkpoint");
    let before = snapshot(&fixture.work);

    for object in fixture.objects("data") {
        let intact = fs::read(&object).unwrap();
        let flipped = (0..intact.len()).map(|position| {
            let mut bytes = intact.clone();
            bytes[position] ^= 1 << (position % 8);
            Some(bytes)
        });
        let short = [0, 20, intact.len() / 2, intact.len() - 1]
            .map(|length| Some(intact[..length].to_vec()));
        for damaged in flipped.chain(short).chain([None]) {
            damaged
                .map_or_else(|| fs::remove_file(&object), |bytes| fs::write(&object, bytes))
                .unwrap();
            let error = fixture.restore(&id, &both).await.unwrap_err();
            assert_eq!(error.code(), ErrorCode::CheckpointCorrupt);
            assert!(error.to_string().contains(object.file_name().unwrap().to_str().unwrap()));
            assert_eq!(snapshot(&fixture.work), before);
        }
        fs::write(&object, intact).unwrap();
    }
    fixture.restore(&id, &both).await.unwrap();
}

#[tokio::test]
async fn a_commit_does_not_depend_on_a_pack_that_is_gone() {
    let mut fixture = Fixture::new().await;
    fixture.write("file", "bytes");
    let id = fixture.commit().await;
    fixture.objects("data").iter().for_each(|object| fs::remove_file(object).unwrap());
    let mut transaction = Transaction::begin(&fixture.history);
    fixture.capture(&mut transaction).await;
    assert_eq!(transaction.prepare(1).await.unwrap_err().code(), ErrorCode::CheckpointCorrupt);
    let copy = fixture.temp.join("copy");
    assert!(
        fixture.history.restore(&id, &roots(&copy), &fixture.cache).await.is_err()
            && !copy.exists()
    );
}
