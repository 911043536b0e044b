//! What is captured comes back bit for bit.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use agentd_checkpoint::{CaptureOptions, Error, Root, StatCache, Transaction, remove_tree};
use bytes::Bytes;
use rustix::fs::{CWD, FileType, Mode, OFlags, XattrFlags};

use crate::fixture::{Fixture, chmod, noise, roots, settle};
use crate::snapshot::snapshot;

#[tokio::test]
async fn every_kind_of_entry_survives() {
    let mut f = Fixture::new().await;
    let outside = f.base.join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("secret"), "not captured").unwrap();
    let file = f.write("a/b/file", noise(1, 700_000));
    f.write("empty", "");
    f.write(OsStr::from_bytes(b"\xff\xfe new\nline\\*"), "odd name");
    f.write("n".repeat(255), "long name");
    fs::create_dir(f.work.join("empty directory")).unwrap();
    fs::hard_link(&file, f.work.join("hard")).unwrap();
    symlink("nowhere", f.work.join("dangling")).unwrap();
    fs::hard_link(f.work.join("dangling"), f.work.join("a/dangling too")).unwrap();
    symlink(&outside, f.work.join("outside")).unwrap();
    rustix::fs::mknodat(CWD, f.work.join("fifo"), FileType::Fifo, Mode::from_raw_mode(0o640), 0)
        .unwrap();
    for path in [&file, &f.work, &f.work.join("a")] {
        rustix::fs::setxattr(path, "user.colour", b"\0red", XattrFlags::empty()).unwrap();
    }
    File::open(&file).unwrap().set_modified(UNIX_EPOCH - Duration::new(1000, 1)).unwrap();
    chmod(&f.write("setuid", "#!/bin/sh"), 0o4755);
    f.write("closed/inner/file", "behind closed doors");
    for (path, mode) in [
        ("hard", 0),
        ("a/b", 0o555),
        ("a", 0o1555),
        ("closed/inner", 0o100),
        ("closed", 0),
        ("", 0o550),
    ] {
        chmod(&f.work.join(path), mode);
    }
    assert!(fs::read(&file).is_err(), "modes must bind for this test to mean anything");

    let copy = f.round_trip().await;
    // The second restore has the read-only and closed directories of the first to replace.
    f.round_trip().await;
    let checkpoint = &f.history.checkpoints()[0];
    assert_eq!((checkpoint.files, checkpoint.bytes), (11, 1_400_045));
    remove_tree(&copy).unwrap();
    assert!(!copy.exists() && outside.join("secret").exists());
}

#[tokio::test]
async fn a_socket_is_listed_as_skipped() {
    let mut f = Fixture::new().await;
    let _listener = UnixListener::bind(f.work.join("socket")).unwrap();
    settle().await;
    for _ in 0..2 {
        let id = f.commit().await;
        let history = f.reopen().await.unwrap();
        assert_eq!(history.find(&id).unwrap().tree().skipped(), [f.work.join("socket")]);
    }
}

#[tokio::test]
async fn holes_stay_holes() {
    let mut f = Fixture::new().await;
    let file = File::create(f.work.join("sparse")).unwrap();
    file.set_len(10 << 30).unwrap();
    file.write_all_at(b"middle", 5 << 30).unwrap();
    let (id, copy) = (f.commit().await, f.base.join("copy"));
    f.restore(&id, &roots(&copy)).await.unwrap();

    let (file, mut middle) = (File::open(copy.join("sparse")).unwrap(), [1; 8]);
    file.read_exact_at(&mut middle, (5 << 30) - 1).unwrap();
    assert_eq!(&middle, b"\0middle\0");
    assert_eq!(file.metadata().unwrap().len(), 10 << 30);
    assert!(file.metadata().unwrap().blocks() < 1024);
}

#[tokio::test]
async fn an_insertion_in_a_file_of_many_packs_uploads_little() {
    let mut f = Fixture::new().await;
    let mut bytes = noise(1, 40 << 20);
    f.write("large", &bytes);
    f.round_trip().await;
    bytes.splice(1000..1000, *b"inserted");
    f.write("large", &bytes);
    f.round_trip().await;
    assert!(f.uploaded < 1 << 20, "{}", f.uploaded);
}

#[tokio::test]
async fn a_tree_deeper_than_any_path_survives() {
    const DEPTH: usize = 1100;
    let descend = |top: &std::path::Path, create: bool| {
        (0..DEPTH).fold(File::open(top).unwrap().into(), |parent: std::os::fd::OwnedFd, _| {
            if create {
                rustix::fs::mkdirat(&parent, "directory", Mode::RWXU).unwrap();
            }
            rustix::fs::openat(&parent, "directory", OFlags::DIRECTORY, Mode::empty()).unwrap()
        })
    };
    let mut f = Fixture::new().await;
    f.write("top", "deep");
    let bottom = descend(&f.work, true);
    rustix::fs::linkat(CWD, f.work.join("top"), bottom, "leaf", rustix::fs::AtFlags::empty())
        .unwrap();
    let (id, copy) = (f.commit().await, f.base.join("copy"));
    f.restore(&id, &roots(&copy)).await.unwrap();
    let leaf = rustix::fs::openat(descend(&copy, false), "leaf", OFlags::RDONLY, Mode::empty());
    let leaf = File::from(leaf.unwrap());
    assert_eq!(leaf.metadata().unwrap().nlink(), 2);
    assert_eq!(std::io::read_to_string(leaf).unwrap(), "deep");
}

#[tokio::test]
async fn hard_links_between_roots_survive_and_each_root_restores_alone() {
    let mut f = Fixture::new().await;
    let file = f.write("one/a", "shared");
    f.write("two/other", "");
    for name in ["one/b", "two/c", "two/d"] {
        fs::hard_link(&file, f.work.join(name)).unwrap();
    }
    let both = |top: &std::path::Path| ["one", "two"].map(|name| Root::new(name, top.join(name)));
    let id = f.commit_roots(&both(&f.work), &CaptureOptions::default()).await;
    let copy = f.base.join("copy");
    f.restore(&id, &both(&copy)).await.unwrap();
    assert_eq!(copy.join("two/d").metadata().unwrap().nlink(), 4);
    f.restore(&id, &both(&copy)[1..]).await.unwrap();
    assert_eq!(snapshot(&copy.join("two")), snapshot(&f.work.join("two")));
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_is_seen() {
    let mut f = Fixture::new().await;
    for round in 0..20 {
        File::open(f.write("file", [round])).unwrap().set_modified(UNIX_EPOCH).unwrap();
        if round % 2 == 0 {
            settle().await;
        }
        let id = f.commit().await;
        if round % 3 == 0 {
            f.restore(&id, &roots(&f.work)).await.unwrap();
        }
    }
    for (round, checkpoint) in (0..).zip(f.history.checkpoints()) {
        f.restore(&checkpoint.id, &roots(&f.work)).await.unwrap();
        assert_eq!(fs::read(f.work.join("file")).unwrap(), [round]);
    }
}

/// Whether a commit opens the file `name` of the workspace.
async fn commit_opens(f: &mut Fixture, name: &str, hint: CaptureOptions) -> bool {
    use rustix::fs::inotify;
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watcher, f.work.join(name), inotify::WatchFlags::OPEN).unwrap();
    f.commit_roots(&roots(&f.work), &hint).await;
    rustix::io::read(&watcher, &mut [0; 256]).is_ok()
}

#[tokio::test]
async fn a_file_is_read_again_only_while_hinted_and_once_more() {
    let mut f = Fixture::new().await;
    let hint = CaptureOptions::with_mapped_files([f.write("mapped", "bytes")]);
    settle().await;
    assert!(commit_opens(&mut f, "mapped", CaptureOptions::default()).await);
    assert!(!commit_opens(&mut f, "mapped", CaptureOptions::default()).await);
    assert!(commit_opens(&mut f, "mapped", hint).await);
    assert!(commit_opens(&mut f, "mapped", CaptureOptions::default()).await);
    assert!(!commit_opens(&mut f, "mapped", CaptureOptions::default()).await);
}

#[tokio::test]
async fn a_restore_primes_the_cache_and_captures_as_the_same_tree() {
    let mut f = Fixture::new().await;
    fs::hard_link(f.write("a/file", "bytes"), f.work.join("link")).unwrap();
    let id = f.commit().await;
    remove_tree(&f.work).unwrap();
    f.cache = StatCache::default();
    f.restore(&id, &roots(&f.work)).await.unwrap();
    assert!(!commit_opens(&mut f, "link", CaptureOptions::default()).await);

    f.cache = StatCache::default();
    f.commit().await;
    f.write("link", "other");
    f.commit().await;
    let first = f.history.find(&id).unwrap().tree();
    let same = f.history.checkpoints().iter().map(|other| first.same_root(other.tree(), "work"));
    assert_eq!(same.collect::<Vec<_>>(), [true, true, true, false]);
}

#[tokio::test]
async fn a_dropped_draft_does_not_mislead_the_next() {
    let mut f = Fixture::new().await;
    f.write("a/file", "bytes");
    settle().await;
    let mut dropped = Transaction::begin(&f.history);
    let tree = f.capture(&mut dropped).await;
    dropped.flush().await.unwrap();
    assert!(dropped.uploaded_bytes() > 0);
    drop(dropped);
    assert!(matches!(
        Transaction::begin(&f.history).add_checkpoint(tree, None, Bytes::new()),
        Err(Error::Invalid { .. })
    ));
    f.round_trip().await;
}

#[tokio::test]
async fn a_capture_tolerates_a_tree_that_changes_under_it() {
    let mut f = Fixture::new().await;
    let (stop, work) = (Arc::new(AtomicBool::new(false)), f.work.clone());
    let stopped = stop.clone();
    let churn = std::thread::spawn(move || {
        let (path, moved) = (work.join("entry"), work.join("moved"));
        while !stopped.load(Relaxed) {
            fs::create_dir_all(path.join("inner")).unwrap();
            fs::write(path.join("inner/file"), noise(1, 100_000)).unwrap();
            fs::rename(&path, &moved).unwrap();
            symlink("/", &path).unwrap();
            fs::remove_file(&path).unwrap();
            fs::write(&path, "a file").unwrap();
            fs::write(moved.join("inner/file"), "shorter").unwrap();
            fs::remove_dir_all(&moved).unwrap();
            fs::remove_file(&path).unwrap();
        }
    });
    let mut draft = Transaction::begin(&f.history);
    for _ in 0..300 {
        assert!(f.capture(&mut draft).await.files() <= 2);
    }
    stop.store(true, Relaxed);
    churn.join().unwrap();
    f.seal(draft).await;
    f.round_trip().await;
}
