//! The connections that have yet to show a token. There may be only so many, for only so long.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

/// Each listener has its own, so a crowd on TCP does not touch the Unix socket.
#[derive(Clone)]
pub struct Lobby {
    capacity: usize,
    patience: Duration,
    waiting: Arc<Mutex<Waiting>>,
}

#[derive(Default)]
struct Waiting {
    arrivals: u64,
    by_arrival: BTreeMap<u64, (Option<IpAddr>, CancellationToken)>,
}

/// A place in the lobby, which is given up when dropped.
pub struct Ticket {
    lobby: Lobby,
    number: u64,
    deadline: Instant,
    displaced: CancellationToken,
}

impl Lobby {
    pub fn new(capacity: usize, patience: Duration) -> Self {
        Self { capacity, patience, waiting: Arc::default() }
    }

    /// A newcomer always gets in. To refuse it would let idle connections lock everyone out.
    pub fn enter(&self, host: Option<IpAddr>) -> Ticket {
        let (mut waiting, displaced) = (self.waiting(), CancellationToken::new());
        if waiting.by_arrival.len() >= self.capacity {
            waiting.displace_one();
        }
        waiting.arrivals += 1;
        let number = waiting.arrivals;
        waiting.by_arrival.insert(number, (host, displaced.clone()));
        Ticket { lobby: self.clone(), number, deadline: Instant::now() + self.patience, displaced }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Waiting {
    /// Closes the oldest connection of the host that has the most.
    fn displace_one(&mut self) {
        let mut counts = HashMap::<_, usize>::new();
        self.by_arrival.values().for_each(|(host, _)| *counts.entry(*host).or_default() += 1);
        let chosen = self.by_arrival.iter().min_by_key(|(_, (host, _))| Reverse(counts[host]));
        let number = chosen.map(|(number, _)| *number);
        if let Some((_, displaced)) = number.and_then(|number| self.by_arrival.remove(&number)) {
            displaced.cancel();
        }
    }
}

impl Ticket {
    /// Ends when the time is up or the place is needed.
    pub fn expiry(&self) -> impl Future<Output = ()> + Send + use<> {
        let expiry = timeout_at(self.deadline, self.displaced.clone().cancelled_owned());
        async { expiry.await.unwrap_or_default() }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.lobby.waiting().by_arrival.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_crowd_from_one_host_displaces_only_its_own() {
        let lobby = Lobby::new(3, Duration::from_secs(60));
        let tickets = [1, 2, 2, 2, 2].map(|host| lobby.enter(Some([127, 0, 0, host].into())));
        let displaced = tickets.each_ref().map(|ticket| ticket.displaced.is_cancelled());
        assert_eq!(displaced, [false, true, true, false, false]);
    }
}
