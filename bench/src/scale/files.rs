//! Checkpoints of many files, and of one large one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{GROWTH, compare};
use crate::Error;
use crate::checkpoint::{MAX_MEMORY, sync};
use crate::daemon::{Daemon, Store};
use crate::table::{Figure, Row};
use crate::timing::median;

const LARGE_FILE: u64 = 5 << 30;
const FILES: usize = 50_000;
const FILES_PER_DIRECTORY: usize = 10;
const DIRECTORIES_PER_PACKAGE: usize = 100;
const REPEATS: usize = 5;

pub fn run(scratch: &Path) -> Result<Vec<Row>, Error> {
    let few = measure(&scratch.join("few"), |workspace| write_files(workspace, FILES))?;
    let many = measure(&scratch.join("many"), |workspace| write_files(workspace, GROWTH * FILES))?;
    let tasks = [
        "500,000 files, first checkpoint",
        "500,000 files, nothing changed",
        "500,000 files, restore",
        "500,000 files, peak memory",
    ];
    Ok(compare(tasks, many, "50,000 files", few))
}

pub fn run_large(scratch: &Path) -> Result<Vec<Row>, Error> {
    let [.., peak_memory] = measure(scratch, |workspace| {
        let mut noise = File::open("/dev/urandom")?.take(LARGE_FILE);
        Ok(io::copy(&mut noise, &mut File::create(workspace.join("large"))?).map(drop)?)
    })?;
    Ok(vec![Row::limited("One 5 GiB file, peak memory", peak_memory, MAX_MEMORY)])
}

fn measure(
    directory: &Path,
    fill: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<[Figure; 4], Error> {
    let (store, workspace) = (Store::directory(&directory.join("store")), directory.join("a"));
    let daemon = Daemon::start(&store)?;
    let session = daemon.run(&workspace)?;
    fill(&workspace)?;
    let checkpoint = || daemon.checkpoint(&session).map(|taken| taken.duration());
    let first = checkpoint()?;
    let unchanged = median((0..REPEATS).map(|_| checkpoint()).collect::<Result<_, _>>()?);
    daemon.hibernate(&session)?;

    sync(directory)?;
    let next = Daemon::start(&store)?;
    let restore = next.restore(&session, &directory.join("b"))?;
    next.hibernate(&session)?;
    let peak_memory = Figure::Bytes(daemon.peak_memory()?.max(next.peak_memory()?));
    Ok([first.into(), unchanged.into(), restore.into(), peak_memory])
}

/// No two are alike, so deduplication saves nothing. They end up in the page cache.
fn write_files(workspace: &Path, count: usize) -> Result<(), Error> {
    let mut paths = Vec::<PathBuf>::new();
    for number in 0..count / FILES_PER_DIRECTORY {
        let directory = workspace.join(format!("{}/{number}", number / DIRECTORIES_PER_PACKAGE));
        fs::create_dir_all(&directory)?;
        for file in 0..FILES_PER_DIRECTORY {
            let path = directory.join(format!("file-{file}.txt"));
            fs::write(&path, format!("This is file {file} of directory {number}.\n").repeat(50))?;
            paths.push(path);
        }
    }
    sync(workspace)?;
    Ok(paths.iter().try_for_each(|path| fs::read(path).map(drop))?)
}
