//! How costs grow from the usual size of a job to ten times that.

mod clients;
mod files;
mod line;
mod sessions;

use std::env;
use std::path::Path;

use tempfile::TempDir;

use crate::Error;
use crate::table::{Figure, Row, Table};

const GROWTH: usize = 10;

/// Works in the directory that it is given.
type Part = fn(&Path) -> Result<Vec<Row>, Error>;

/// Those that leave the disk busy come last.
const PARTS: [(&str, Part); 5] = [
    ("line", line::run),
    ("clients", clients::run),
    ("sessions", sessions::run),
    ("files", files::run),
    ("large", files::run_large),
];

pub fn run() -> Result<Table, Error> {
    let chosen = env::var("AGENTD_BENCH_PART").ok();
    let parts = PARTS.iter().filter(|(name, _)| chosen.as_ref().is_none_or(|it| it == name));
    // Nothing is deleted before the end, since a file system is slow for a while after that.
    let (mut rows, mut scratch) = (Vec::new(), Vec::new());
    for (_, part) in parts {
        let directory = TempDir::new()?;
        rows.extend(part(directory.path())?);
        scratch.push(directory);
    }
    if let Some(name) = chosen.filter(|_| rows.is_empty()) {
        return Err(Error::UnknownBenchmark { name, known: PARTS.map(|it| it.0).join(", ") });
    }
    Ok(Table(rows))
}

/// A row for each task, with the cost of the large job over that of the usual one.
fn compare<const N: usize>(
    tasks: [&'static str; N],
    large: [Figure; N],
    usual_name: &'static str,
    usual: [Figure; N],
) -> Vec<Row> {
    let row = |n: usize| Row::new(tasks[n], large[n], usual_name, usual[n], Some(GROWTH as f64));
    (0..N).map(row).collect()
}
