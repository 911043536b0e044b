//! How the cost of checkpoints grows with the size of a file, and with the number of files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::{MAX_MEMORY, REPEATS, peers};
use crate::Error;
use crate::daemon::{Daemon, Store};
use crate::table::{Figure, Row, Table};
use crate::timing::median;

const LARGE_FILE: u64 = 5 << 30;
const FILES: usize = 45_000;
const FILES_PER_DIRECTORY: usize = 10;
const DIRECTORIES_PER_PACKAGE: usize = 100;
const GROWTH: usize = 10;

struct Cost {
    first: Duration,
    unchanged: Duration,
    restore: Duration,
    peak_memory: Figure,
}

pub fn run() -> Result<Table, Error> {
    // Nothing is deleted before the end, since a file system is slow for a while after that.
    let scratch = [TempDir::new()?, TempDir::new()?, TempDir::new()?];
    let few = measure(scratch[0].path(), |workspace| write_files(workspace, FILES))?;
    let many = measure(scratch[1].path(), |workspace| write_files(workspace, GROWTH * FILES))?;
    let large = measure(scratch[2].path(), |workspace| {
        let mut noise = File::open("/dev/urandom")?.take(LARGE_FILE);
        io::copy(&mut noise, &mut File::create(workspace.join("large"))?).map(drop)
    })?;
    let (peer, target) = ("45,000 files", Some(GROWTH as f64));
    Ok(Table(vec![
        Row::new("450,000 files, first checkpoint", many.first, peer, few.first, target),
        Row::new("450,000 files, nothing changed", many.unchanged, peer, few.unchanged, target),
        Row::new("450,000 files, restore", many.restore, peer, few.restore, target),
        Row::new("450,000 files, peak memory", many.peak_memory, peer, few.peak_memory, target),
        Row::limited("One 5 GiB file, peak memory", large.peak_memory, MAX_MEMORY),
    ]))
}

fn measure(directory: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> Result<Cost, Error> {
    let (store, workspace) = (Store::directory(&directory.join("store")), directory.join("a"));
    let daemon = Daemon::start(&store)?;
    let session = daemon.run(&workspace)?;
    fill(&workspace)?;
    peers::sync(directory)?;
    let checkpoint = || daemon.checkpoint(&session).map(|taken| taken.duration());
    let first = checkpoint()?;
    let unchanged = median((0..REPEATS).map(|_| checkpoint()).collect::<Result<_, _>>()?);
    daemon.hibernate(&session)?;

    let next = Daemon::start(&store)?;
    let restore = next.restore(&session, &directory.join("b"))?;
    next.hibernate(&session)?;
    let peak_memory = Figure::Bytes(daemon.peak_memory()?.max(next.peak_memory()?));
    Ok(Cost { first, unchanged, restore, peak_memory })
}

/// No two are alike, so deduplication saves nothing.
fn write_files(workspace: &Path, count: usize) -> io::Result<()> {
    for number in 0..count / FILES_PER_DIRECTORY {
        let directory = workspace.join(format!("{}/{number}", number / DIRECTORIES_PER_PACKAGE));
        fs::create_dir_all(&directory)?;
        for file in 0..FILES_PER_DIRECTORY {
            let text = format!("This is file {file} of directory {number}.\n").repeat(50);
            fs::write(directory.join(format!("file-{file}.txt")), text)?;
        }
    }
    Ok(())
}
