//! Reads a session's events, and resumes by cursor when the connection drops.

use tokio::time::Instant;
use tonic::{Status, Streaming};

use crate::{
    Client, Error,
    retry::Backoff,
    v1::{AttachRequest, AttachResponse, Event},
};

/// A session's events, each once and in order, across lost connections. Dropping it detaches.
#[derive(Debug)]
pub struct Attachment {
    client: Client,
    request: AttachRequest,
    stream: Option<Streaming<AttachResponse>>,
    opened: Instant,
    backoff: Backoff,
}

impl Client {
    /// Prepares to read a session's events. The first [`Attachment::next`] makes the call.
    pub fn attach(&self, request: AttachRequest) -> Attachment {
        let backoff = Backoff::new(self.patience);
        Attachment { client: self.clone(), request, stream: None, opened: Instant::now(), backoff }
    }
}

impl Attachment {
    /// Waits for the next events, or gives `None` at the end. Cancelling it loses no event.
    pub async fn next(&mut self) -> Result<Option<Vec<Event>>, Error> {
        loop {
            match self.receive().await {
                Ok(None) => return Ok(None),
                Ok(Some(AttachResponse { events })) => {
                    let Some(last) = events.last() else { continue };
                    self.request.after = last.seq;
                    self.backoff.reset();
                    return Ok(Some(events));
                }
                Err(status) => {
                    self.stream = None;
                    let error = Error::from_status(&self.client.address, &status);
                    self.client.recover(&mut self.backoff, self.opened, error).await?;
                }
            }
        }
    }

    /// The `seq` of the last event returned, from which another attachment can go on.
    pub fn cursor(&self) -> u64 {
        self.request.after
    }

    async fn receive(&mut self) -> Result<Option<AttachResponse>, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.opened = Instant::now();
                let reply = self.client.sessions().attach(self.request.clone()).await?;
                self.stream.insert(reply.into_inner())
            }
        };
        stream.message().await
    }
}
