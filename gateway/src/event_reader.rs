//! Reads a session's events from its sandbox while it has one, and otherwise from the local daemon.

use std::time::Duration;

use agentd_client::{
    Attachment, Client,
    v1::{AttachRequest, Event},
};
use tokio::time::sleep;

use crate::{
    error::Result,
    router::{Router, SANDBOX_GONE},
};

/// How often the reader of a sleeping session checks for a new sandbox.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Works like an [`Attachment`], and also follows the session from one sandbox to the next.
pub struct EventReader {
    request: AttachRequest,
    attachment: Attachment,
    router: Option<Router>,
    source: EventSource,
}

/// The daemon that the attachment reads from.
#[derive(PartialEq, Eq)]
enum EventSource {
    /// The attachment is to the local daemon, but the next read first checks for a sandbox.
    Undecided,
    /// The local daemon, because the session has no running sandbox.
    LocalDaemon,
    /// The daemon in the session's sandbox.
    Sandbox,
}

impl EventReader {
    pub(crate) fn new(client: &Client, router: Option<Router>, request: AttachRequest) -> Self {
        // With a router, `client` may be one that restarts its sandbox, and reading must never do
        // that. So the reader starts at the local daemon, and makes its own client for a sandbox.
        let client = router.as_ref().map_or(client, Router::local);
        let attachment = client.attach(request.clone());
        Self { request, attachment, router, source: EventSource::Undecided }
    }

    /// Waits for the next events, or returns `None` at the end. Cancelling it loses no event.
    pub async fn next(&mut self) -> Result<Option<Vec<Event>>> {
        let Some(router) = &self.router else { return self.attachment.next().await };
        loop {
            let reference = &self.request.r#ref;
            if self.source == EventSource::Undecided {
                self.source = match router.connect_if_running(reference).await {
                    Some(client) => {
                        self.attachment = client.attach(self.request_from_cursor());
                        EventSource::Sandbox
                    }
                    None => EventSource::LocalDaemon,
                };
            }
            let watch_for_sandbox = self.request.follow && self.source == EventSource::LocalDaemon;
            let next = tokio::select! {
                next = self.attachment.next() => next,
                () = wait_for_sandbox(router, reference), if watch_for_sandbox => {
                    self.source = EventSource::Undecided;
                    continue;
                }
            };
            if !next.as_ref().is_err_and(|error| error.code() == SANDBOX_GONE) {
                return next;
            }
            self.attachment = router.local().attach(self.request_from_cursor());
            self.source = EventSource::Undecided;
        }
    }

    /// The `seq` of the last event that was returned.
    pub fn cursor(&self) -> u64 {
        self.attachment.cursor()
    }

    fn request_from_cursor(&self) -> AttachRequest {
        AttachRequest { after: self.cursor(), ..self.request.clone() }
    }
}

async fn wait_for_sandbox(router: &Router, reference: &str) {
    loop {
        sleep(POLL_INTERVAL).await;
        if router.is_running(reference).await {
            return;
        }
    }
}
