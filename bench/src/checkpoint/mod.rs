//! What checkpoints of a real workspace cost, beside `tar`, restic and a bare stat walk.

mod peers;
mod s3;
mod tree;

use std::fs;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

pub use self::peers::sync;
use self::tree::Tree;
use crate::Error;
use crate::daemon::{Daemon, Store, Taken};
use crate::table::{Figure, Row, Table};
use crate::timing::{self, median};

const ROUNDS: usize = 3;
/// How often a round repeats the steps that take a fraction of a second.
const REPEATS: usize = 5;
pub const MAX_MEMORY: Figure = Figure::Bytes(128 << 20);
const MAX_SMALL_UPLOAD: Figure = Figure::Bytes(256 << 10);

#[derive(Default)]
struct Samples {
    first: Vec<Taken>,
    unchanged: Vec<Taken>,
    edited: Vec<Taken>,
    restore: Vec<Duration>,
    after_wake: Vec<Duration>,
    peak_memory: u64,
    walk: Vec<Duration>,
    tar: Vec<peers::Tar>,
}

pub fn run() -> Result<Table, Error> {
    // Nothing is deleted before the end, since a file system is slow for a while after that.
    let scratch = TempDir::new()?;
    let mut tree = Tree::copy_into(scratch.path())?;
    let mut samples = Samples::default();
    for round in 0..timing::rounds(ROUNDS)? {
        let directory = scratch.path().join(format!("round-{round}"));
        fs::create_dir(&directory)?;
        samples.tar.push(peers::tar(&tree, &directory)?);
        samples.follow_a_session(&mut tree, &directory)?;
    }
    let restic = peers::restic(&tree, scratch.path())?;
    let requests = s3::count_requests(&mut tree, scratch.path())?;
    Ok(Table(samples.rows(&restic).into_iter().chain(requests).collect()))
}

impl Samples {
    /// From its first checkpoint to the first after it has woken in another daemon.
    fn follow_a_session(&mut self, tree: &mut Tree, directory: &Path) -> Result<(), Error> {
        let (store, workspace) = (Store::directory(&directory.join("store")), directory.join("a"));
        let daemon = Daemon::start(&store)?;
        let session = daemon.run(&workspace)?;
        tree.move_into(&workspace)?;
        peers::sync(directory)?;
        self.first.push(daemon.checkpoint(&session)?);
        for _ in 0..REPEATS {
            self.walk.push(peers::stat_walk(tree)?);
            self.unchanged.push(daemon.checkpoint(&session)?);
            tree.edit()?;
            self.edited.push(daemon.checkpoint(&session)?);
        }
        daemon.hibernate(&session)?;

        let next = Daemon::start(&store)?;
        self.restore.push(next.restore(&session, &directory.join("b"))?);
        self.after_wake.push(next.first_checkpoint(&session)?);
        self.peak_memory = self.peak_memory.max(daemon.peak_memory()?).max(next.peak_memory()?);
        next.hibernate(&session)
    }

    fn rows(self, restic: &peers::Restic) -> Vec<Row> {
        let time = |all: &[Taken]| median(all.iter().map(Taken::duration).collect());
        let upload = |all: &[Taken]| all.iter().map(|taken| taken.uploaded_bytes).max();
        let upload = |all| Figure::Bytes(upload(all).unwrap_or(0));
        let (first, unchanged) = (time(&self.first), time(&self.unchanged));
        let (edited, after_wake) = (time(&self.edited), median(self.after_wake));
        let frozen = median(self.edited.iter().map(Taken::frozen).collect());
        let (restore, walk) = (median(self.restore), median(self.walk));
        let pack = median(self.tar.iter().map(|tar| tar.pack).collect());
        let unpack = median(self.tar.iter().map(|tar| tar.unpack).collect());
        let archive = Figure::Bytes(self.tar.iter().map(|tar| tar.size).min().unwrap_or(0));
        let size = upload(&self.first);
        vec![
            Row::new("First checkpoint", first, "tar", pack, Some(1.0)),
            Row::new("First checkpoint, size", size, "tar", archive, Some(1.1)),
            Row::new("Nothing changed", unchanged, "stat walk", walk, Some(1.5)),
            Row::new("10 edits", edited, "stat walk", walk, Some(0.2)),
            Row::limited("10 edits, upload", upload(&self.edited), MAX_SMALL_UPLOAD),
            Row::new("10 edits, time frozen", frozen, "stat walk", walk, Some(0.05)),
            Row::new("Restore", restore, "tar", unpack, Some(0.8)),
            Row::new("First checkpoint after a wake", after_wake, "stat walk", walk, Some(2.0)),
            Row::limited("Peak memory", Figure::Bytes(self.peak_memory), MAX_MEMORY),
            Row::new("First checkpoint", first, "restic", restic.first, None),
            Row::new("First checkpoint, size", size, "restic", Figure::Bytes(restic.size), None),
            Row::new("Nothing changed", unchanged, "restic", restic.unchanged, None),
            Row::new("10 edits", edited, "restic", restic.edited, None),
            Row::new("Restore", restore, "restic", restic.restore, None),
        ]
    }
}
