//! The replies of a streaming call that cannot be resumed.

use tonic::Streaming;

use crate::{Address, Client, Error};

/// A stream of replies. A lost connection ends it with an error, and dropping it cancels the call.
#[derive(Debug)]
pub struct Replies<T> {
    stream: Streaming<T>,
    address: Address,
}

impl Client {
    pub(crate) fn replies<T>(&self, stream: Streaming<T>) -> Replies<T> {
        Replies { stream, address: self.address.clone() }
    }
}

impl<T> Replies<T> {
    /// Waits for the next reply, or gives `None` at the end.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        self.stream.message().await.map_err(|status| Error::from_status(&self.address, &status))
    }
}
