//! A restore reproduces exactly what was captured.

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

use crate::fixture::{Fixture, chmod, random_bytes, roots, wait_for_clock_tick};
use crate::snapshot::snapshot;

#[tokio::test]
async fn every_kind_of_entry_survives() {
    let mut fixture = Fixture::new().await;
    let outside = fixture.temp.join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("secret"), "not captured").unwrap();
    let file = fixture.write("a/b/file", random_bytes(1, 700_000));
    fixture.write("empty", "");
    fixture.write(OsStr::from_bytes(b"\xff\xfe new\nline\\*"), "odd name");
    fixture.write("n".repeat(255), "long name");
    fs::create_dir(fixture.work.join("empty directory")).unwrap();
    fs::hard_link(&file, fixture.work.join("hard")).unwrap();
    symlink("nowhere", fixture.work.join("dangling")).unwrap();
    fs::hard_link(fixture.work.join("dangling"), fixture.work.join("a/dangling too")).unwrap();
    symlink(&outside, fixture.work.join("outside")).unwrap();
    rustix::fs::mknodat(
        CWD,
        fixture.work.join("fifo"),
        FileType::Fifo,
        Mode::from_raw_mode(0o640),
        0,
    )
    .unwrap();
    for path in [&file, &fixture.work, &fixture.work.join("a")] {
        rustix::fs::setxattr(path, "user.colour", b"\0red", XattrFlags::empty()).unwrap();
    }
    File::open(&file).unwrap().set_modified(UNIX_EPOCH - Duration::new(1000, 1)).unwrap();
    chmod(&fixture.write("setuid", "#!/bin/sh"), 0o4755);
    fixture.write("closed/inner/file", "behind closed doors");
    for (path, mode) in [
        ("hard", 0),
        ("a/b", 0o555),
        ("a", 0o1555),
        ("closed/inner", 0o100),
        ("closed", 0),
        ("", 0o550),
    ] {
        chmod(&fixture.work.join(path), mode);
    }
    assert!(fs::read(&file).is_err(), "modes must be enforced for this test to mean anything");

    let copy = fixture.round_trip().await;
    // The second restore must replace the read-only and unreadable directories of the first.
    fixture.round_trip().await;
    let checkpoint = &fixture.history.checkpoints()[0];
    assert_eq!((checkpoint.files, checkpoint.bytes), (11, 1_400_045));
    remove_tree(&copy).unwrap();
    assert!(!copy.exists() && outside.join("secret").exists());
}

#[tokio::test]
async fn a_socket_is_listed_as_skipped() {
    let mut fixture = Fixture::new().await;
    let _listener = UnixListener::bind(fixture.work.join("socket")).unwrap();
    wait_for_clock_tick().await;
    for _ in 0..2 {
        let id = fixture.commit().await;
        let history = fixture.reopen().await.unwrap();
        assert_eq!(history.find(&id).unwrap().tree().skipped(), [fixture.work.join("socket")]);
    }
}

#[tokio::test]
async fn holes_stay_holes() {
    let mut fixture = Fixture::new().await;
    let file = File::create(fixture.work.join("sparse")).unwrap();
    file.set_len(10 << 30).unwrap();
    file.write_all_at(b"middle", 5 << 30).unwrap();
    let id = fixture.commit().await;
    let copy = fixture.temp.join("copy");
    fixture.restore(&id, &roots(&copy)).await.unwrap();

    let file = File::open(copy.join("sparse")).unwrap();
    let mut middle = [1; 8];
    file.read_exact_at(&mut middle, (5 << 30) - 1).unwrap();
    assert_eq!(&middle, b"\0middle\0");
    assert_eq!(file.metadata().unwrap().len(), 10 << 30);
    assert!(file.metadata().unwrap().blocks() < 1024);
}

#[tokio::test]
async fn an_insertion_in_a_file_of_many_packs_uploads_little() {
    let mut fixture = Fixture::new().await;
    let mut bytes = random_bytes(1, 40 << 20);
    fixture.write("large", &bytes);
    fixture.round_trip().await;
    bytes.splice(1000..1000, *b"inserted");
    fixture.write("large", &bytes);
    fixture.round_trip().await;
    assert!(fixture.uploaded < 1 << 20, "{}", fixture.uploaded);
}

#[tokio::test]
async fn a_tree_deeper_than_any_path_survives() {
    const DEPTH: usize = 1100;
    let descend = |root: &std::path::Path, create: bool| {
        (0..DEPTH).fold(File::open(root).unwrap().into(), |parent: std::os::fd::OwnedFd, _| {
            if create {
                rustix::fs::mkdirat(&parent, "directory", Mode::RWXU).unwrap();
            }
            rustix::fs::openat(&parent, "directory", OFlags::DIRECTORY, Mode::empty()).unwrap()
        })
    };
    let mut fixture = Fixture::new().await;
    fixture.write("top", "deep");
    let bottom = descend(&fixture.work, true);
    rustix::fs::linkat(CWD, fixture.work.join("top"), bottom, "leaf", rustix::fs::AtFlags::empty())
        .unwrap();
    let id = fixture.commit().await;
    let copy = fixture.temp.join("copy");
    fixture.restore(&id, &roots(&copy)).await.unwrap();
    let leaf = rustix::fs::openat(descend(&copy, false), "leaf", OFlags::RDONLY, Mode::empty());
    let leaf = File::from(leaf.unwrap());
    assert_eq!(leaf.metadata().unwrap().nlink(), 2);
    assert_eq!(std::io::read_to_string(leaf).unwrap(), "deep");
}

#[tokio::test]
async fn hard_links_between_roots_survive_and_each_root_restores_alone() {
    let mut fixture = Fixture::new().await;
    let file = fixture.write("one/a", "shared");
    fixture.write("two/other", "");
    for name in ["one/b", "two/c", "two/d"] {
        fs::hard_link(&file, fixture.work.join(name)).unwrap();
    }
    let both = |root: &std::path::Path| ["one", "two"].map(|name| Root::new(name, root.join(name)));
    let id = fixture.commit_roots(&both(&fixture.work), &CaptureOptions::default()).await;
    let copy = fixture.temp.join("copy");
    fixture.restore(&id, &both(&copy)).await.unwrap();
    assert_eq!(copy.join("two/d").metadata().unwrap().nlink(), 4);
    fixture.restore(&id, &both(&copy)[1..]).await.unwrap();
    assert_eq!(snapshot(&copy.join("two")), snapshot(&fixture.work.join("two")));
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_is_seen() {
    let mut fixture = Fixture::new().await;
    for round in 0..20 {
        File::open(fixture.write("file", [round])).unwrap().set_modified(UNIX_EPOCH).unwrap();
        if round % 2 == 0 {
            wait_for_clock_tick().await;
        }
        let id = fixture.commit().await;
        if round % 3 == 0 {
            fixture.restore(&id, &roots(&fixture.work)).await.unwrap();
        }
    }
    for (round, checkpoint) in (0..).zip(fixture.history.checkpoints()) {
        fixture.restore(&checkpoint.id, &roots(&fixture.work)).await.unwrap();
        assert_eq!(fs::read(fixture.work.join("file")).unwrap(), [round]);
    }
}

/// Whether a commit opens the file `name` of the workspace.
async fn commit_opens(fixture: &mut Fixture, name: &str, options: CaptureOptions) -> bool {
    use rustix::fs::inotify;
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watcher, fixture.work.join(name), inotify::WatchFlags::OPEN).unwrap();
    fixture.commit_roots(&roots(&fixture.work), &options).await;
    rustix::io::read(&watcher, &mut [0; 256]).is_ok()
}

#[tokio::test]
async fn a_file_is_read_again_only_while_it_is_mapped_and_once_more() {
    let mut fixture = Fixture::new().await;
    let options = CaptureOptions::with_mapped_files([fixture.write("mapped", "bytes")]);
    wait_for_clock_tick().await;
    assert!(commit_opens(&mut fixture, "mapped", CaptureOptions::default()).await);
    assert!(!commit_opens(&mut fixture, "mapped", CaptureOptions::default()).await);
    assert!(commit_opens(&mut fixture, "mapped", options).await);
    assert!(commit_opens(&mut fixture, "mapped", CaptureOptions::default()).await);
    assert!(!commit_opens(&mut fixture, "mapped", CaptureOptions::default()).await);
}

#[tokio::test]
async fn a_restore_warms_the_cache_and_captures_as_the_same_tree() {
    let mut fixture = Fixture::new().await;
    fs::hard_link(fixture.write("a/file", "bytes"), fixture.work.join("link")).unwrap();
    let id = fixture.commit().await;
    remove_tree(&fixture.work).unwrap();
    fixture.cache = StatCache::default();
    fixture.restore(&id, &roots(&fixture.work)).await.unwrap();
    assert!(!commit_opens(&mut fixture, "link", CaptureOptions::default()).await);

    fixture.cache = StatCache::default();
    fixture.commit().await;
    fixture.write("link", "other");
    fixture.commit().await;
    let first = fixture.history.find(&id).unwrap().tree();
    let same =
        fixture.history.checkpoints().iter().map(|other| first.same_root(other.tree(), "work"));
    assert_eq!(same.collect::<Vec<_>>(), [true, true, true, false]);
}

#[tokio::test]
async fn a_dropped_transaction_does_not_make_the_cache_wrong() {
    let mut fixture = Fixture::new().await;
    fixture.write("a/file", "bytes");
    wait_for_clock_tick().await;
    let mut dropped = Transaction::begin(&fixture.history);
    let tree = fixture.capture(&mut dropped).await;
    dropped.flush().await.unwrap();
    assert!(dropped.uploaded_bytes() > 0);
    drop(dropped);
    assert!(matches!(
        Transaction::begin(&fixture.history).add_checkpoint(tree, None, Bytes::new()),
        Err(Error::Invalid { .. })
    ));
    fixture.round_trip().await;
}

#[tokio::test]
async fn a_capture_tolerates_a_tree_that_changes_under_it() {
    let mut fixture = Fixture::new().await;
    let stop = Arc::new(AtomicBool::new(false));
    let work = fixture.work.clone();
    let stopped = stop.clone();
    let churn = std::thread::spawn(move || {
        let path = work.join("entry");
        let moved = work.join("moved");
        while !stopped.load(Relaxed) {
            fs::create_dir_all(path.join("inner")).unwrap();
            fs::write(path.join("inner/file"), random_bytes(1, 100_000)).unwrap();
            fs::rename(&path, &moved).unwrap();
            symlink("/", &path).unwrap();
            fs::remove_file(&path).unwrap();
            fs::write(&path, "a file").unwrap();
            fs::write(moved.join("inner/file"), "shorter").unwrap();
            fs::remove_dir_all(&moved).unwrap();
            fs::remove_file(&path).unwrap();
        }
    });
    let mut transaction = Transaction::begin(&fixture.history);
    for _ in 0..300 {
        assert!(fixture.capture(&mut transaction).await.files() <= 2);
    }
    stop.store(true, Relaxed);
    churn.join().unwrap();
    fixture.commit_transaction(transaction).await;
    fixture.round_trip().await;
}
