//! Keeps the table current. None of these calls wakes a session or counts as its activity.

use std::time::Duration;

use agentd_client::{
    Client, Error,
    v1::{SessionFilter, WatchKind},
};
use futures_util::future::join_all;
use tokio::{
    sync::{mpsc::Sender, watch},
    time::{Instant, sleep, sleep_until},
};

use super::board::Update;
use crate::CliError;

/// How often the daemon is greeted and the sessions on the screen are measured.
const PERIOD: Duration = Duration::from_secs(1);
/// How often the store is listed. The watch tells only of this daemon's own sessions.
const LIST_PERIOD: Duration = Duration::from_secs(30);
const CONCURRENT_SAMPLES: usize = 4;
/// A repeated call is under way for at most one part in this many of the time.
const DUTY_RATIO: u32 = 10;

/// The pause before repeating a call that was made at `started`.
pub fn pause_after(started: Instant, period: Duration) -> Duration {
    period.max(started.elapsed() * DUTY_RATIO).min(period * DUTY_RATIO)
}

pub async fn sessions(client: Client, updates: Sender<Update>) {
    loop {
        if let Err(error) = follow_sessions(&client, &updates).await {
            updates.send(Update::Listed(Err(CliError::from(error).to_string()))).await.ok();
        }
        sleep(PERIOD).await;
    }
}

/// Changes that happen during a listing wait in the watch, so they are applied after it.
async fn follow_sessions(client: &Client, updates: &Sender<Update>) -> Result<(), Error> {
    let mut watch = client.watch_sessions(SessionFilter::default());
    let mut list_at = Instant::now() + LIST_PERIOD;
    loop {
        let update = tokio::select! {
            entry = watch.next() => {
                let entry = entry?;
                match (entry.kind(), entry.session) {
                    (WatchKind::Destroyed, Some(session)) => Update::Destroyed(session.r#ref),
                    (WatchKind::Synced | WatchKind::Lost, _) => {
                        list_at = Instant::now();
                        continue;
                    }
                    (_, Some(session)) => Update::Changed(session.into()),
                    (_, None) => continue,
                }
            }
            () = sleep_until(list_at) => {
                let started = Instant::now();
                let sessions = client.list_sessions().await?;
                list_at = Instant::now() + pause_after(started, LIST_PERIOD);
                Update::Listed(Ok(sessions))
            }
        };
        updates.send(update).await.ok();
    }
}

/// The other calls retry in silence, so this is what shows an outage. It also makes the ages tick.
pub async fn pulse(client: Client, updates: Sender<Update>) {
    loop {
        let pulse = client.greet().await.map(drop);
        updates.send(Update::Pulse(pulse.map_err(|it| CliError::from(it).to_string()))).await.ok();
        sleep(PERIOD).await;
    }
}

pub async fn usage(client: Client, wanted: watch::Receiver<Vec<String>>, updates: Sender<Update>) {
    loop {
        let (started, references) = (Instant::now(), wanted.borrow().clone());
        for group in references.chunks(CONCURRENT_SAMPLES) {
            let calls: Vec<_> = group.iter().map(|it| client.inspect_session(it)).collect();
            // A session that has gone needs no sample, and the pulse reports an outage.
            for sample in join_all(calls).await.into_iter().flatten() {
                updates.send(Update::Sampled(sample.into())).await.ok();
            }
        }
        sleep(PERIOD.max(started.elapsed())).await;
    }
}
