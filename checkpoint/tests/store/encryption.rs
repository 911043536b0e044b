//! A store with a key: the wrong key, damage and forgery are each told for what they are.

use std::fs;

use agentd_checkpoint::{EncryptionKey, Error, History, Journal, KeyMismatchKind, Store};

use crate::fixture::{Fixture, noise};

fn keyed(f: &Fixture, seed: u64) -> Store {
    let path = f.base.join("key");
    fs::write(&path, noise(seed, 32)).unwrap();
    f.store.clone().with_key(EncryptionKey::from_file(path).unwrap())
}

pub async fn encrypt(f: &mut Fixture) {
    f.store = keyed(f, 1);
    f.history = History::open(f.store.clone(), None).await.unwrap();
}

#[tokio::test]
async fn an_encrypted_store_restores_and_deduplicates_and_shows_no_contents() {
    let contents = noise(0, 3 << 20);
    for is_encrypted in [false, true] {
        let mut f = Fixture::new().await;
        if is_encrypted {
            encrypt(&mut f).await;
        }
        f.write("file", &contents);
        f.round_trip().await;
        let shows = |path| fs::read(path).unwrap().windows(16).any(|w| w == &contents[64..80]);
        assert_eq!(f.objects("data").into_iter().any(shows), !is_encrypted);
        f.write("copy", &contents);
        f.round_trip().await;
        assert!(f.uploaded < 64 << 10);
    }
}

#[tokio::test]
async fn a_wrong_a_missing_and_a_needless_key_are_told_apart() {
    for expected in [KeyMismatchKind::Wrong, KeyMismatchKind::Missing, KeyMismatchKind::Unexpected]
    {
        let mut f = Fixture::new().await;
        let reader =
            if expected == KeyMismatchKind::Missing { f.store.clone() } else { keyed(&f, 2) };
        if expected != KeyMismatchKind::Unexpected {
            encrypt(&mut f).await;
        }
        f.commit().await;
        Journal::new(f.store.clone()).append("record".into()).await.unwrap();
        let record = Journal::new(reader.clone()).head().await.unwrap_err();
        for error in [record, History::open(reader, f.history.manifest_id()).await.unwrap_err()] {
            assert_eq!(error.code(), "KEY_MISMATCH");
            assert!(matches!(error, Error::KeyMismatch { kind, .. } if kind == expected));
        }
    }
}

#[tokio::test]
async fn a_record_that_is_damaged_forged_or_moved_is_corrupt() {
    let mut f = Fixture::new().await;
    encrypt(&mut f).await;
    let mut journal = Journal::new(f.store.clone());
    journal.append("record".into()).await.unwrap();
    let path = f.objects("journal").remove(0);
    let intact = fs::read(&path).unwrap();

    let flipped = |position: usize| {
        let mut bytes = intact.clone();
        bytes[position] ^= 1;
        bytes
    };
    let mut forged = flipped(intact.len() - 50);
    let (covered, sum) = forged.split_at_mut(intact.len() - 32);
    sum.copy_from_slice(blake3::hash(covered).as_bytes());
    for bytes in (0..intact.len()).map(flipped).chain([forged]) {
        fs::write(&path, bytes).unwrap();
        assert_eq!(journal.head().await.unwrap_err().code(), "CHECKPOINT_CORRUPT");
    }

    let elsewhere = f.base.join("store/one/other/journal");
    fs::create_dir_all(&elsewhere).unwrap();
    fs::write(elsewhere.join(path.file_name().unwrap()), &intact).unwrap();
    let moved = Journal::new(f.store.with_prefix("other")).head().await;
    assert_eq!(moved.unwrap_err().code(), "CHECKPOINT_CORRUPT");
}
