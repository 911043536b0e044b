//! A session's CPU and memory over the last samples.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, SystemTime},
};

use agentd_client::v1::InspectSessionResponse;

use crate::output::{duration, system_time};

/// How many samples are kept, which is the widest that a sparkline gets.
pub const HISTORY: usize = 30;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Default)]
pub struct Usage {
    /// In percent of one core, oldest first.
    pub cpu: VecDeque<u64>,
    /// In resident bytes, oldest first.
    pub memory: VecDeque<u64>,
    /// What keeps the session awake.
    pub awake_for: String,
    pub sleeps_at: Option<SystemTime>,
    sampled_at: Option<SystemTime>,
    /// Each process's CPU time at the last sample.
    used: HashMap<u32, Duration>,
}

impl Usage {
    pub fn add(&mut self, sample: &InspectSessionResponse) {
        (self.awake_for, self.sleeps_at) =
            (sample.awake_for.clone(), system_time(sample.sleeps_at));
        // It is starting, or it runs under another daemon.
        if sample.processes.is_empty() {
            return;
        }
        let used = sample.processes.iter().map(|process| (process.pid, duration(process.cpu_time)));
        let (used, now): (HashMap<_, Duration>, _) =
            (used.collect(), system_time(sample.sampled_at));
        let span = now.zip(self.sampled_at).and_then(|(now, then)| now.duration_since(then).ok());
        if let Some(span) = span.filter(|span| !span.is_zero()) {
            // Process by process, or one that ended would cancel out the work of the others.
            let before = |pid| self.used.get(pid).copied().unwrap_or_default();
            let spent = used.iter().map(|(pid, it)| it.saturating_sub(before(pid)).as_secs_f64());
            let percent = 100.0 * spent.sum::<f64>() / span.as_secs_f64();
            push(&mut self.cpu, percent.round() as u64);
        }
        let resident = sample.processes.iter().map(|process| process.resident_bytes);
        push(&mut self.memory, resident.fold(0, u64::saturating_add));
        (self.used, self.sampled_at) = (used, now);
    }
}

fn push(series: &mut VecDeque<u64>, value: u64) {
    if series.len() == HISTORY {
        series.pop_front();
    }
    series.push_back(value);
}

/// The last `width` values, flush right. A full bar is the highest of them, or `least_top`.
pub fn sparkline(series: &VecDeque<u64>, least_top: u64, width: usize) -> String {
    let shown = || series.iter().skip(series.len().saturating_sub(width));
    let top = shown().copied().fold(least_top.max(1), u64::max) as f64;
    let bar = |value: &u64| BARS[(*value as f64 / top * (BARS.len() - 1) as f64).round() as usize];
    format!("{:>width$}", shown().map(bar).collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use agentd_client::v1::SessionProcess;

    use super::*;

    #[test]
    fn a_process_that_ends_does_not_hide_the_work_of_the_others() {
        let mut usage = Usage::default();
        let samples = [&[(1, 100), (2, 9000)][..], &[(1, 600), (3, 500)], &[(1, 600)]];
        for (step, processes) in (0..).zip(samples) {
            let processes = processes.iter().map(|&(pid, milliseconds)| SessionProcess {
                pid,
                cpu_time: Duration::from_millis(milliseconds).try_into().ok(),
                resident_bytes: 10,
                ..Default::default()
            });
            usage.add(&InspectSessionResponse {
                processes: processes.collect(),
                sampled_at: Some((UNIX_EPOCH + Duration::from_secs(2 * step)).into()),
                ..Default::default()
            });
        }
        assert_eq!((&usage.cpu, &usage.memory), (&[50, 0].into(), &[20, 20, 10].into()));
        assert_eq!(sparkline(&usage.cpu, 100, 3), " ▅▁");
        assert_eq!(sparkline(&usage.memory, 0, 2), "█▅");
    }
}
