//! Priming the stat cache from a checkpoint of the same directory.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use agentd_checkpoint::StatCache;
use rustix::fs::{CWD, RenameFlags, inotify, renameat_with};

use crate::fixture::{Fixture, roots, settle};

/// Files written with this differ in nothing that a checkpoint records but their bytes.
fn write_alike(f: &Fixture, path: &str, byte: u8) {
    File::open(f.write(path, [byte])).unwrap().set_modified(UNIX_EPOCH).unwrap();
}

fn swap(one: &Path, other: &Path) {
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).unwrap();
}

/// Commits, lets `change` happen, and primes an empty cache.
async fn prime_after(f: &mut Fixture, change: impl FnOnce(&Fixture)) {
    settle().await;
    let since = SystemTime::now();
    let id = f.commit().await;
    change(f);
    settle().await;
    (f.history, f.cache) = (f.reopen().await.unwrap(), StatCache::default());
    f.history.warm_cache(&id, &roots(&f.work), &f.cache, since).await.unwrap();
}

#[tokio::test]
async fn only_the_files_that_changed_are_read() {
    let mut f = Fixture::new().await;
    let names = ["kept", "a/b/kept", "a/b/edited"];
    names.iter().for_each(|name| write_alike(&f, name, 1));
    prime_after(&mut f, |f| {
        write_alike(f, "a/b/edited", 2);
        write_alike(f, "a/b/new", 2);
        write_alike(f, "new", 2);
    })
    .await;

    let watchers = names.map(|name| {
        let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&watcher, f.work.join(name), inotify::WatchFlags::OPEN).unwrap();
        watcher
    });
    f.commit().await;
    let opened = watchers.map(|watcher| rustix::io::read(&watcher, &mut [0; 256]).is_ok());
    assert_eq!(opened, [false, false, true]);
    f.round_trip().await;
}

#[tokio::test]
async fn swapped_files_and_directories_are_not_trusted() {
    for (one, other) in [("a", "b"), ("a/deep", "b/deep"), ("a/deep/file", "b/deep/file")] {
        let mut f = Fixture::new().await;
        write_alike(&f, "a/deep/file", 1);
        write_alike(&f, "b/deep/file", 2);
        prime_after(&mut f, |f| swap(&f.work.join(one), &f.work.join(other))).await;
        f.round_trip().await;
    }
}

#[tokio::test]
async fn a_root_that_was_swapped_or_leads_elsewhere_is_not_trusted() {
    for (root, one, other) in [
        ("a/root", "a/root", "b/root"),
        ("a/root", "a", "b"),
        ("to-a/root", "to-a", "to-b"),
        ("to-a/root", "a", "b"),
    ] {
        let mut f = Fixture::new().await;
        let top = f.work.clone();
        for (name, byte) in [("a", 1), ("b", 2)] {
            write_alike(&f, &format!("{name}/root/file"), byte);
            symlink(name, top.join(format!("to-{name}"))).unwrap();
        }
        f.work = top.join(root);
        prime_after(&mut f, |_| swap(&top.join(one), &top.join(other))).await;
        assert_eq!(fs::read(f.round_trip().await.join("file")).unwrap(), [2]);
    }
}
