//! The replies of a streaming call that cannot be resumed.

use tonic::Streaming;

use crate::{Address, Error};

/// A stream of replies. A lost connection ends it with an error, and dropping it cancels the call.
#[derive(Debug)]
pub struct Replies<T> {
    stream: Streaming<T>,
    address: Address,
}

impl<T> Replies<T> {
    pub(crate) fn new(address: &Address, stream: Streaming<T>) -> Self {
        Self { stream, address: address.clone() }
    }

    /// Waits for the next reply, or returns `None` at the end.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        self.stream.message().await.map_err(|status| Error::from_status(&self.address, &status))
    }
}
