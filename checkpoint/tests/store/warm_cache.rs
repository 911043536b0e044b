//! Warming the stat cache from a checkpoint of the same directory.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use agentd_checkpoint::StatCache;
use rustix::fs::{CWD, RenameFlags, inotify, renameat_with};

use crate::fixture::{Fixture, roots, wait_for_clock_tick};

/// Files written with this have the same size, mode and time, and differ only in their bytes.
fn write_with_fixed_time(fixture: &Fixture, path: &str, byte: u8) {
    File::open(fixture.write(path, [byte])).unwrap().set_modified(UNIX_EPOCH).unwrap();
}

fn swap(one: &Path, other: &Path) {
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).unwrap();
}

/// Commits, lets `change` happen, and warms an empty cache.
async fn warm_cache_after(fixture: &mut Fixture, change: impl FnOnce(&Fixture)) {
    wait_for_clock_tick().await;
    let since = SystemTime::now();
    let id = fixture.commit().await;
    change(fixture);
    wait_for_clock_tick().await;
    fixture.history = fixture.reopen().await.unwrap();
    fixture.cache = StatCache::default();
    fixture.history.warm_cache(&id, &roots(&fixture.work), &fixture.cache, since).await.unwrap();
}

#[tokio::test]
async fn only_the_files_that_changed_are_read() {
    let mut fixture = Fixture::new().await;
    let names = ["kept", "a/b/kept", "a/b/edited"];
    names.iter().for_each(|name| write_with_fixed_time(&fixture, name, 1));
    warm_cache_after(&mut fixture, |fixture| {
        write_with_fixed_time(fixture, "a/b/edited", 2);
        write_with_fixed_time(fixture, "a/b/new", 2);
        write_with_fixed_time(fixture, "new", 2);
    })
    .await;

    let watchers = names.map(|name| {
        let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&watcher, fixture.work.join(name), inotify::WatchFlags::OPEN).unwrap();
        watcher
    });
    fixture.commit().await;
    let opened = watchers.map(|watcher| rustix::io::read(&watcher, &mut [0; 256]).is_ok());
    assert_eq!(opened, [false, false, true]);
    fixture.round_trip().await;
}

#[tokio::test]
async fn swapped_files_and_directories_are_not_cached() {
    for (one, other) in [("a", "b"), ("a/deep", "b/deep"), ("a/deep/file", "b/deep/file")] {
        let mut fixture = Fixture::new().await;
        write_with_fixed_time(&fixture, "a/deep/file", 1);
        write_with_fixed_time(&fixture, "b/deep/file", 2);
        warm_cache_after(&mut fixture, |fixture| {
            swap(&fixture.work.join(one), &fixture.work.join(other))
        })
        .await;
        fixture.round_trip().await;
    }
}

#[tokio::test]
async fn a_root_that_was_swapped_or_leads_elsewhere_is_not_cached() {
    for (root, one, other) in [
        ("a/root", "a/root", "b/root"),
        ("a/root", "a", "b"),
        ("to-a/root", "to-a", "to-b"),
        ("to-a/root", "a", "b"),
    ] {
        let mut fixture = Fixture::new().await;
        let root_path = fixture.work.clone();
        for (name, byte) in [("a", 1), ("b", 2)] {
            write_with_fixed_time(&fixture, &format!("{name}/root/file"), byte);
            symlink(name, root_path.join(format!("to-{name}"))).unwrap();
        }
        fixture.work = root_path.join(root);
        warm_cache_after(&mut fixture, |_| swap(&root_path.join(one), &root_path.join(other)))
            .await;
        assert_eq!(fs::read(fixture.round_trip().await.join("file")).unwrap(), [2]);
    }
}
