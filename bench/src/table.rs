//! The results of one benchmark, as a Markdown table.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
    Count(u64),
}

impl Figure {
    fn amount(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(number) | Self::Count(number) => number as f64,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time(time) => write!(f, "{time:.2?}"),
            Self::Bytes(bytes) if bytes < 1 << 20 => write!(f, "{} KiB", bytes.div_ceil(1 << 10)),
            Self::Bytes(bytes) if bytes < 32 << 20 => {
                write!(f, "{:.1} MiB", bytes as f64 / f64::from(1 << 20))
            }
            Self::Bytes(bytes) => write!(f, "{} MiB", bytes.div_ceil(1 << 20)),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

/// Our figure for one task, beside a peer's from the same run.
pub struct Row {
    task: &'static str,
    ours: Figure,
    peer_name: &'static str,
    peer: Figure,
    /// The highest ratio of our figure to the peer's that meets the target, if there is one.
    target: Option<f64>,
}

impl Row {
    pub fn new<F: Into<Figure>>(
        task: &'static str,
        ours: F,
        peer_name: &'static str,
        peer: F,
        target: Option<f64>,
    ) -> Self {
        Self { task, ours: ours.into(), peer_name, peer: peer.into(), target }
    }

    /// A figure whose target is a fixed limit.
    pub fn limited(task: &'static str, ours: Figure, limit: Figure) -> Self {
        Self::new(task, ours, "limit", limit, Some(1.0))
    }
}

pub struct Table(pub Vec<Row>);

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Task | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|")?;
        self.0.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { task, ours, peer_name, peer, target } = self;
        let ratio = ours.amount() / peer.amount();
        let verdict = match *target {
            Some(target) if ratio <= target => format!("{target}, met"),
            Some(target) => format!("{target}, **missed**"),
            None => "none".into(),
        };
        write!(f, "| {task} | {ours} | {peer} ({peer_name}) | {ratio:.3} | {verdict} |")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_says_whether_its_target_is_met() {
        let (ours, peer) = (Duration::from_millis(2), Duration::from_millis(8));
        let row = |target| Row::new("start", ours, "peer", peer, target).to_string();
        assert_eq!(row(Some(0.35)), "| start | 2.00ms | 8.00ms (peer) | 0.250 | 0.35, met |");
        assert!(row(Some(0.2)).ends_with("| 0.2, **missed** |"));
    }
}
