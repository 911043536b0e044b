//! Whether any client is about, which keeps a daemon that the CLI started from exiting.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::{sync::watch, time::timeout};
use tonic::{Status, codegen::BoxStream};

/// Counts open streams. A unary call enters and leaves at once.
#[derive(Clone, Default)]
pub struct Presence(watch::Sender<usize>);

pub struct Visit(Presence);

impl Presence {
    pub fn enter(&self) -> Visit {
        self.0.send_modify(|visits| *visits += 1);
        Visit(self.clone())
    }

    /// Counts a client as present for as long as it reads `responses`.
    pub fn during<T>(
        &self,
        responses: impl Stream<Item = Result<T, Status>> + Send + 'static,
    ) -> BoxStream<T> {
        let visit = self.enter();
        responses
            .inspect(move |_| {
                let _held = &visit;
            })
            .boxed()
    }

    /// Waits for the last client to leave, and says whether none came for `span` after that.
    pub async fn stays_empty(&self, span: Duration) -> bool {
        let mut visits = self.0.subscribe();
        visits.wait_for(|visits| *visits == 0).await.ok();
        timeout(span, visits.changed()).await.is_err()
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.0.send_modify(|visits| *visits -= 1);
    }
}
