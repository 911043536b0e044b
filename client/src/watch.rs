//! Reads the changes to a daemon's sessions, and begins anew when the connection drops.

use std::mem;

use tokio::time::Instant;
use tonic::{Status, Streaming};

use crate::{
    Client, Error,
    retry::Backoff,
    v1::{SessionFilter, WatchKind, WatchSessionsRequest, WatchSessionsResponse},
};

/// The sessions that a daemon holds, then their changes in order. Dropping it ends the call.
#[derive(Debug)]
pub struct SessionWatch {
    client: Client,
    request: WatchSessionsRequest,
    stream: Option<Streaming<WatchSessionsResponse>>,
    /// The caller has been given entries since it was last told to start again.
    has_begun: bool,
    opened: Instant,
    backoff: Backoff,
}

impl Client {
    /// Prepares to watch the sessions that `filter` selects. The first [`SessionWatch::next`] makes
    /// the call.
    pub fn watch_sessions(&self, filter: SessionFilter) -> SessionWatch {
        SessionWatch {
            client: self.clone(),
            request: WatchSessionsRequest { filter: Some(filter) },
            stream: None,
            has_begun: false,
            opened: Instant::now(),
            backoff: Backoff::new(self.patience),
        }
    }
}

impl SessionWatch {
    /// Waits for the next entry. Cancelling it loses none.
    ///
    /// After a lost connection it gives [`WatchKind::Missed`], as the daemon does to a slow reader,
    /// and the watch begins anew.
    pub async fn next(&mut self) -> Result<WatchSessionsResponse, Error> {
        loop {
            match self.receive().await {
                Ok(entry) => {
                    self.has_begun = entry.kind() != WatchKind::Missed;
                    self.backoff.reset();
                    return Ok(entry);
                }
                Err(status) => {
                    self.stream = None;
                    let error = Error::from_status(&self.client.address, &status);
                    self.client.recover(&mut self.backoff, self.opened, error).await?;
                }
            }
        }
    }

    async fn receive(&mut self) -> Result<WatchSessionsResponse, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.opened = Instant::now();
                let reply = self.client.sessions().watch_sessions(self.request.clone()).await?;
                let stream = self.stream.insert(reply.into_inner());
                if mem::take(&mut self.has_begun) {
                    let kind = WatchKind::Missed.into();
                    return Ok(WatchSessionsResponse { kind, session: None });
                }
                stream
            }
        };
        stream.message().await?.ok_or_else(|| Status::unavailable("it ended the watch"))
    }
}
