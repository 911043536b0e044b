//! Reads a session's events from its container while there is one, and otherwise from the store.

use std::time::Duration;

use agentd_client::{
    Attachment, Client, Error,
    v1::{AttachRequest, Event},
};
use tokio::time::sleep;

use super::containers::{Containers, GONE};

/// How often a reader of a sleeping session looks for a new container.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Like an [`Attachment`], but it also goes on from one container to the next.
pub struct Events {
    request: AttachRequest,
    attachment: Attachment,
    containers: Option<Containers>,
    place: Place,
}

/// Which daemon is being read.
#[derive(PartialEq, Eq)]
enum Place {
    /// The local one, unless a container turns out to run.
    Unknown,
    Local,
    Container,
}

impl Events {
    pub(super) fn new(
        client: &Client,
        containers: Option<Containers>,
        request: AttachRequest,
    ) -> Self {
        // A container is joined through a client of its own, which never starts another.
        let client = containers.as_ref().map_or(client, |containers| &containers.local);
        let attachment = client.attach(request.clone());
        Self { request, attachment, containers, place: Place::Unknown }
    }

    /// Waits for the next events, or gives `None` at the end. Cancelling it loses no event.
    pub async fn next(&mut self) -> Result<Option<Vec<Event>>, Error> {
        let Some(containers) = &self.containers else { return self.attachment.next().await };
        loop {
            let reference = &self.request.r#ref;
            if self.place == Place::Unknown {
                self.place = match containers.running(reference).await {
                    Some(client) => {
                        self.attachment = client.attach(self.rest());
                        Place::Container
                    }
                    None => Place::Local,
                };
            }
            let is_waiting = self.request.follow && self.place == Place::Local;
            let next = tokio::select! {
                next = self.attachment.next() => next,
                () = arrival(containers, reference), if is_waiting => {
                    self.place = Place::Unknown;
                    continue;
                }
            };
            if !next.as_ref().is_err_and(|error| error.code() == GONE) {
                return next;
            }
            (self.attachment, self.place) = (containers.local.attach(self.rest()), Place::Unknown);
        }
    }

    /// The `seq` of the last event returned.
    pub fn cursor(&self) -> u64 {
        self.attachment.cursor()
    }

    fn rest(&self) -> AttachRequest {
        AttachRequest { after: self.cursor(), ..self.request.clone() }
    }
}

async fn arrival(containers: &Containers, reference: &str) {
    sleep(POLL_INTERVAL).await;
    while !containers.listens(reference).await {
        sleep(POLL_INTERVAL).await;
    }
}
