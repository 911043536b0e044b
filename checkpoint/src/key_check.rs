//! Checks that a store is opened with the encryption key that wrote it.

use bytes::Bytes;

use crate::{Error, Journal, Result, Store};

/// The prefix whose one record is written with the store's key, or with none if the store has none.
pub const KEY_PREFIX: &str = "key";

/// How many prefixes to search for a journal record that can be read.
const SAMPLED_PREFIXES: usize = 4;

/// Fails with [`Error::KeyMismatch`] if the first journals in `store` were written with another
/// key. This catches a wrong key before the store ends up with objects under two keys. Any other
/// error in a journal is ignored here, and is reported when that journal is used.
pub async fn check_encryption_key(store: &Store) -> Result<()> {
    for name in store.list_prefixes(None, SAMPLED_PREFIXES).await? {
        match Journal::new(store.with_prefix(&name)).head().await {
            Ok(Some(_)) => break,
            Err(error @ Error::KeyMismatch { .. }) => return Err(error),
            Ok(None) | Err(_) => {}
        }
    }
    Ok(())
}

/// Makes the key of `store` the only one that it may be written with, unless another came first.
/// Call this before the first write, since two writers may both have found the store empty.
pub async fn claim_encryption_key(store: &Store) -> Result<()> {
    let mut journal = Journal::new(store.with_prefix(KEY_PREFIX));
    if journal.head().await?.is_some() {
        return Ok(());
    }
    // The first release leaves no such record.
    check_encryption_key(store).await?;
    match journal.append(Bytes::new()).await {
        // The record of the writer that came first could be read, so it has the same key.
        Ok(_) | Err(Error::Fenced) => Ok(()),
        Err(error) => Err(error),
    }
}
