//! Reads the changes to a daemon's sessions, and starts over when the connection drops.

use std::mem;

use tokio::time::Instant;
use tonic::{Status, Streaming};

use crate::{
    Error,
    backoff::Backoff,
    connection::Connection,
    v1::{SessionFilter, WatchKind, WatchSessionsRequest, WatchSessionsResponse},
};

/// The sessions that a daemon holds, then their changes in order. Dropping it ends the call.
#[derive(Debug)]
pub struct SessionWatch {
    connection: Connection,
    request: WatchSessionsRequest,
    stream: Option<Streaming<WatchSessionsResponse>>,
    /// Whether an entry has been returned since the last [`WatchKind::Missed`].
    has_returned_entries: bool,
    opened_at: Instant,
    backoff: Backoff,
}

impl SessionWatch {
    pub(crate) fn new(connection: Connection, filter: SessionFilter) -> Self {
        Self {
            backoff: connection.backoff(),
            connection,
            request: WatchSessionsRequest { filter: Some(filter) },
            stream: None,
            has_returned_entries: false,
            opened_at: Instant::now(),
        }
    }

    /// Waits for the next entry. Cancelling it loses none.
    ///
    /// After a lost connection it returns [`WatchKind::Missed`], as the daemon does to a slow
    /// reader, and the watch starts over with the current sessions.
    pub async fn next(&mut self) -> Result<WatchSessionsResponse, Error> {
        loop {
            match self.receive().await {
                Ok(entry) => {
                    self.has_returned_entries = entry.kind() != WatchKind::Missed;
                    self.backoff.reset();
                    return Ok(entry);
                }
                Err(status) => {
                    self.stream = None;
                    let error = Error::from_status(self.connection.address(), &status);
                    self.connection.recover(&mut self.backoff, self.opened_at, error).await?;
                }
            }
        }
    }

    async fn receive(&mut self) -> Result<WatchSessionsResponse, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.opened_at = Instant::now();
                let reply = self.connection.sessions().watch_sessions(self.request.clone()).await?;
                let stream = self.stream.insert(reply.into_inner());
                if mem::take(&mut self.has_returned_entries) {
                    let kind = WatchKind::Missed.into();
                    return Ok(WatchSessionsResponse { kind, session: None });
                }
                stream
            }
        };
        stream.message().await?.ok_or_else(|| Status::unavailable("it ended the watch"))
    }
}
