//! Other ways to save, restore and walk a tree.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;

use super::tree::Tree;
use crate::timing::time;
use crate::{Error, programs};

pub struct Tar {
    pub pack: Duration,
    pub unpack: Duration,
    pub size: u64,
}

pub struct Restic {
    pub first: Duration,
    pub unchanged: Duration,
    pub edited: Duration,
    pub restore: Duration,
    pub size: u64,
}

/// Writes out what earlier steps left in the page cache, so that the next does not pay for it.
pub fn sync(directory: &Path) -> Result<(), Error> {
    programs::run(Command::new("sync").arg("--file-system").arg(directory)).map(drop)
}

/// The test makes `find` stat every entry, and prints next to nothing.
pub fn stat_walk(tree: &Tree) -> Result<Duration, Error> {
    time(Command::new("find").arg(tree.path()).args(["-size", "+1G"]))
}

/// The archive is made durable, as a checkpoint is. Neither side syncs what it restores.
pub fn tar(tree: &Tree, directory: &Path) -> Result<Tar, Error> {
    let (archive, copy) = (directory.join("tree.tar.zst"), directory.join("untarred"));
    let pipeline = |script: &str, tree: &Path| {
        sync(directory)?;
        let mut bash = Command::new("bash");
        time(bash.args(["-o", "pipefail", "-c", script, "bash"]).arg(tree).arg(&archive))
    };
    fs::create_dir(&copy)?;
    let pack = pipeline(r#"tar -cC "$1" . | zstd -3 -T0 > "$2" && sync "$2""#, tree.path())?;
    let unpack = pipeline(r#"zstd -dc "$2" | tar -xC "$1""#, &copy)?;
    Ok(Tar { pack, unpack, size: archive.metadata()?.len() })
}

/// Each step runs once, because restic is slow and no target depends on it.
pub fn restic(tree: &Tree, directory: &Path) -> Result<Restic, Error> {
    #[derive(Deserialize)]
    struct Stats {
        total_size: u64,
    }

    let program = programs::on_path("restic")?;
    let restic = |words: &str| {
        let mut command = Command::new(&program);
        command.env_clear().env("HOME", directory).env("RESTIC_PASSWORD", "benchmark");
        command.arg("--repo").arg(directory.join("restic")).args(words.split(' '));
        command
    };
    let backup = || time(restic("backup --quiet").arg(tree.path()));
    programs::run(&mut restic("init"))?;
    sync(directory)?;
    let first = backup()?;
    let stats = programs::run(&mut restic("stats --mode raw-data --json"))?;
    let Stats { total_size: size } = serde_json::from_slice(&stats)?;
    let unchanged = backup()?;
    tree.edit()?;
    let edited = backup()?;
    let restore = time(restic("restore --quiet latest --target").arg(directory.join("restored")))?;
    Ok(Restic { first, unchanged, edited, restore, size })
}
