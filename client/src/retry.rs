//! Decides whether and when a failed call is made again.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::{Response, Status};

use crate::{Client, Error, error::Origin};

const FIRST_DELAY: Duration = Duration::from_millis(10);
const MAX_DELAY: Duration = Duration::from_secs(1);
/// A connection that held for this long has worked, so its loss begins a new outage.
const STEADY: Duration = Duration::from_secs(1);

/// When a request may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    /// Whenever it failed for a passing reason: twice has the effect of once.
    Safely,
    /// Only when the daemon cannot have acted on it.
    IfUndone,
}

/// The growing pauses of one outage.
#[derive(Debug)]
pub(crate) struct Backoff {
    patience: Duration,
    since: Option<Instant>,
    delay: Duration,
}

impl Backoff {
    pub fn new(patience: Duration) -> Self {
        Self { patience, since: None, delay: FIRST_DELAY }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.patience);
    }

    /// The next pause, or `None` once patience has run out.
    fn next_delay(&mut self, now: Instant) -> Option<Duration> {
        let waited = now - *self.since.get_or_insert(now);
        let delay = self.delay;
        self.delay = MAX_DELAY.min(delay * 2);
        (waited < self.patience).then_some(delay)
    }
}

impl Client {
    /// Makes a call until it succeeds, fails for good, or patience runs out.
    pub(crate) async fn call<Q: Clone, R, F>(
        &self,
        repeat: Repeat,
        request: Q,
        send: impl Fn(Q) -> F,
    ) -> Result<R, Error>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let mut backoff = Backoff::new(self.patience);
        loop {
            let started = Instant::now();
            let error = match send(request.clone()).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => Error::from_status(&self.address, &status),
            };
            if repeat == Repeat::IfUndone && error.origin == Origin::Dropped {
                return Err(error);
            }
            // Boxed, since it is large and seldom runs, and this future is part of every call's.
            Box::pin(self.recover(&mut backoff, started, error)).await?;
        }
    }

    /// Returns when the attempt that began at `started` is worth making again.
    pub(crate) async fn recover(
        &self,
        backoff: &mut Backoff,
        started: Instant,
        mut error: Error,
    ) -> Result<(), Error> {
        if error.origin == Origin::Dropped && started.elapsed() >= STEADY {
            backoff.reset();
        }
        loop {
            self.prepare_retry(backoff, &error).await?;
            if !error.is_transport() {
                return Ok(());
            }
            // A call may rightly take hours, so only a greeting can tell that the daemon is back.
            match self.greet().await {
                Ok(_) => return Ok(()),
                Err(next) => error = next,
            }
        }
    }

    /// Pauses, and starts the daemon if it is gone. Gives `error` back if a retry is of no use.
    pub(crate) async fn prepare_retry(
        &self,
        backoff: &mut Backoff,
        error: &Error,
    ) -> Result<(), Error> {
        match backoff.next_delay(Instant::now()) {
            Some(delay) if error.is_retryable() => sleep(delay).await,
            _ => return Err(error.clone()),
        }
        match &self.starter {
            Some(start) if error.origin == Origin::NotConnected => start().await,
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_end_with_patience() {
        let (start, patience) = (Instant::now(), Duration::from_secs(30));
        let mut backoff = Backoff::new(patience);
        let delays: Vec<_> = (0..10).map(|_| backoff.next_delay(start).unwrap()).collect();
        assert_eq!((delays[0], delays[1], delays[9]), (FIRST_DELAY, FIRST_DELAY * 2, MAX_DELAY));
        assert_eq!(backoff.next_delay(start + patience), None);
        backoff.reset();
        assert_eq!(backoff.next_delay(start + patience), Some(FIRST_DELAY));
    }
}
