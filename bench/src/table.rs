//! The results of one benchmark, as a Markdown table.

use std::fmt;
use std::time::Duration;

/// Our time for one task, beside a peer's from the same run.
pub struct Row {
    pub task: &'static str,
    pub ours: Duration,
    pub peer_name: &'static str,
    pub peer: Duration,
    /// The highest ratio of our time to the peer's that meets the target, if there is one.
    pub target: Option<f64>,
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
        let ratio = ours.div_duration_f64(*peer);
        let verdict = match *target {
            Some(target) if ratio <= target => format!("{target}, met"),
            Some(target) => format!("{target}, **missed**"),
            None => "none".into(),
        };
        write!(f, "| {task} | {ours:.2?} | {peer:.2?} ({peer_name}) | {ratio:.3} | {verdict} |")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_says_whether_its_target_is_met() {
        let (ours, peer) = (Duration::from_millis(2), Duration::from_millis(8));
        let row = |target| Row { task: "start", ours, peer_name: "peer", peer, target }.to_string();
        assert_eq!(row(Some(0.35)), "| start | 2.00ms | 8.00ms (peer) | 0.250 | 0.35, met |");
        assert!(row(Some(0.2)).ends_with("| 0.2, **missed** |"));
    }
}
