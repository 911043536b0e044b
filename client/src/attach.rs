//! Reads a session's events, and resumes by cursor when the connection drops.

use tokio::time::Instant;
use tonic::{Status, Streaming};

use crate::{
    Error,
    backoff::Backoff,
    connection::Connection,
    v1::{AttachRequest, AttachResponse, Event},
};

/// A session's events, each once and in order, across lost connections. Dropping it detaches.
#[derive(Debug)]
pub struct Attachment {
    connection: Connection,
    request: AttachRequest,
    stream: Option<Streaming<AttachResponse>>,
    opened_at: Instant,
    backoff: Backoff,
}

impl Attachment {
    pub(crate) fn new(connection: Connection, request: AttachRequest) -> Self {
        let backoff = connection.backoff();
        Self { connection, request, stream: None, opened_at: Instant::now(), backoff }
    }

    /// Waits for the next events, or returns `None` at the end. Cancelling it loses no event.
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
                    let error = Error::from_status(self.connection.address(), &status);
                    self.connection.recover(&mut self.backoff, self.opened_at, error).await?;
                }
            }
        }
    }

    /// The `seq` of the last event returned, from which another attachment can resume.
    pub fn cursor(&self) -> u64 {
        self.request.after
    }

    async fn receive(&mut self) -> Result<Option<AttachResponse>, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.opened_at = Instant::now();
                let reply = self.connection.sessions().attach(self.request.clone()).await?;
                self.stream.insert(reply.into_inner())
            }
        };
        stream.message().await
    }
}
