//! What the proxy tells its owner.

use std::{
    collections::HashSet,
    fmt, mem,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::host::Endpoint;

/// Keeps a loop of refused connections from flooding the log.
const MAX_REFUSALS_PER_SECOND: u32 = 100;
/// How many different endpoints are reported as reached.
const MAX_REACHED: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProxyEvent {
    /// The first connection to this `HOST:PORT` has been made.
    Reached(String),
    Refused(RefusedConnection),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedConnection {
    /// The name or address that was asked for. It holds only the characters of a host name.
    pub host: String,
    pub port: u16,
    pub reason: String,
}

impl fmt::Display for RefusedConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused a connection to {} port {}: {}", self.host, self.port, self.reason)
    }
}

pub(crate) struct Reporter {
    on_event: Box<dyn Fn(ProxyEvent) + Send + Sync>,
    reached: Mutex<HashSet<Endpoint>>,
    refusals: Mutex<RefusalCount>,
}

struct RefusalCount {
    /// The start of the current one-second window.
    window_start: Instant,
    reported_in_window: u32,
    suppressed: u64,
}

impl Reporter {
    pub(crate) fn new(on_event: impl Fn(ProxyEvent) + Send + Sync + 'static) -> Self {
        let refusals =
            RefusalCount { window_start: Instant::now(), reported_in_window: 0, suppressed: 0 };
        Self {
            on_event: Box::new(on_event),
            reached: Mutex::default(),
            refusals: Mutex::new(refusals),
        }
    }

    pub(crate) fn reached(&self, endpoint: &Endpoint) {
        let mut reached = self.reached.lock();
        if reached.len() < MAX_REACHED && reached.insert(endpoint.clone()) {
            (self.on_event)(ProxyEvent::Reached(endpoint.to_string()));
        }
    }

    /// Returns the refusal, which is not reported if there have been too many.
    pub(crate) fn refused(&self, endpoint: &Endpoint, reason: String) -> RefusedConnection {
        let refusal =
            RefusedConnection { host: endpoint.host.to_string(), port: endpoint.port, reason };
        let mut count = self.refusals.lock();
        if count.window_start.elapsed() >= Duration::from_secs(1) {
            count.window_start = Instant::now();
            count.reported_in_window = 0;
        }
        if count.reported_in_window >= MAX_REFUSALS_PER_SECOND {
            count.suppressed += 1;
            return refusal;
        }
        count.reported_in_window += 1;
        let mut reported = refusal.clone();
        if let suppressed @ 1.. = mem::take(&mut count.suppressed) {
            reported.reason += &format!(" ({suppressed} earlier refusals came too fast to report)");
        }
        (self.on_event)(ProxyEvent::Refused(reported));
        refusal
    }
}
