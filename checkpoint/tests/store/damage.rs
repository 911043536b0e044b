//! Damage is named, and never reaches the workspace.

use std::fs;

use agentd_checkpoint::{CaptureOptions, Root, Transaction};

use crate::fixture::{Fixture, noise, roots};
use crate::snapshot::snapshot;

#[tokio::test]
async fn any_flipped_bit_or_short_or_missing_object_leaves_every_root_as_it_was() {
    let mut f = Fixture::new().await;
    f.write("one/file", "first root");
    f.write("two/directory/file", noise(1, 100));
    let both = ["one", "two"].map(|name| Root::new(name, f.work.join(name)));
    let id = f.commit_roots(&both, &CaptureOptions::default()).await;
    f.write("one/file", "in no checkpoint");
    let before = snapshot(&f.work);

    for object in f.objects("data") {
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
            let error = f.restore(&id, &both).await.unwrap_err();
            assert_eq!(error.code(), "CHECKPOINT_CORRUPT");
            assert!(error.to_string().contains(object.file_name().unwrap().to_str().unwrap()));
            assert_eq!(snapshot(&f.work), before);
        }
        fs::write(&object, intact).unwrap();
    }
    f.restore(&id, &both).await.unwrap();
}

#[tokio::test]
async fn a_commit_does_not_lean_on_a_pack_that_is_gone() {
    let mut f = Fixture::new().await;
    f.write("file", "bytes");
    let id = f.commit().await;
    f.objects("data").iter().for_each(|object| fs::remove_file(object).unwrap());
    let mut draft = Transaction::begin(&f.history);
    f.capture(&mut draft).await;
    assert_eq!(draft.prepare(1).await.unwrap_err().code(), "CHECKPOINT_CORRUPT");
    let copy = f.base.join("copy");
    assert!(f.history.restore(&id, &roots(&copy), &f.cache).await.is_err() && !copy.exists());
}
