//! Checks at start-up that a store is opened with the encryption key that wrote it.

use crate::{Error, Journal, Result, Store};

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
