//! Judges whether a command that has no turns is at work.

use std::time::Duration;

use tokio::time::Instant;

use crate::process::{ProcessHandle, Sandbox};

/// The shortest and the longest time between two looks.
const PERIOD: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));
/// A runtime's timers use a little CPU when nothing goes on: up to one part in this many.
const IDLE_CPU_RATIO: u32 = 20;

pub struct Probe {
    period: Duration,
    looked_at: Instant,
    cpu: Duration,
    /// The work that the last look found.
    pub found: Option<&'static str>,
}

impl Probe {
    pub fn new(idle_timeout: Duration) -> Self {
        let period = (idle_timeout / 4).clamp(PERIOD.0, PERIOD.1);
        Self { period, looked_at: Instant::now(), cpu: Duration::ZERO, found: None }
    }

    pub fn due_at(&self) -> Instant {
        self.looked_at + self.period
    }

    /// Whether the command has a foreground child, or has used the CPU since the last look.
    pub async fn finds_work(&mut self, sandbox: &Sandbox, agent: &ProcessHandle) -> bool {
        let allowance = self.looked_at.elapsed().max(self.period) / IDLE_CPU_RATIO;
        self.looked_at = Instant::now();
        let Ok(activity) = sandbox.activity(agent).await else { return false };
        let used = activity.cpu.saturating_sub(std::mem::replace(&mut self.cpu, activity.cpu));
        self.found = match activity.foreground_child {
            true => Some("the command has a foreground child"),
            false => (used > allowance).then_some("the command is using the CPU"),
        };
        self.found.is_some()
    }
}
