//! A capture that relies on inotify finds the same tree as a full scan with no cache, and looks at
//! less.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::SystemTime;

use agentd_checkpoint::{CaptureOptions, History, Root, StatCache, Transaction};
use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::fixture::{Fixture, random_bytes, roots, wait_for_clock_tick};
use crate::multi_pass::Mapping;
use crate::namespaces::Namespaces;
use crate::random_edits::{Edit, apply, edit, path};
use crate::snapshot::snapshot;

struct WatchedFixture {
    fixture: Fixture,
    excluded: Vec<String>,
    maps: Vec<(File, Mapping)>,
    /// Reports when the directory `padding` is opened, which only a full scan does. It never
    /// changes, and it has enough entries to make the root worth watching.
    open_watcher: OwnedFd,
}

impl WatchedFixture {
    async fn new() -> Self {
        let mut watched = Self::unwatched(|_| {}).await;
        watched.capture_until_watched().await;
        watched
    }

    /// `prepare` runs once the files are there.
    async fn unwatched(prepare: impl FnOnce(&Fixture)) -> Self {
        let mut fixture = Fixture::new().await;
        fixture.keep_last = 1;
        for number in 0..256 {
            fixture.write(format!("padding/{number}"), "");
        }
        for path in ["a/a/a", "a/b", "a/c/c", "b/a", "b/b/b", "b/c/a", "c/c/c"] {
            fixture.write(path, path);
        }
        fs::create_dir(fixture.temp.join("outside")).unwrap();
        prepare(&fixture);
        let open_watcher = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&open_watcher, fixture.work.join("padding"), WatchFlags::OPEN).unwrap();
        Self { fixture, excluded: Vec::new(), maps: Vec::new(), open_watcher }
    }

    async fn capture_until_watched(&mut self) {
        wait_for_clock_tick().await;
        self.check().await;
        self.check().await;
        assert!(!self.check().await, "nothing changed, and yet the whole tree was scanned");
    }

    fn roots(&self) -> [Root; 1] {
        roots(&self.fixture.work).map(|root| root.exclude(&self.excluded).unwrap())
    }

    fn options(&self) -> CaptureOptions {
        let path = |(file, _): &(File, _)| format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        CaptureOptions::with_mapped_files(self.maps.iter().map(path))
            .writers_running_since(SystemTime::now())
    }

    /// Commits a capture and compares it with a full scan. Returns whether the capture was a full
    /// scan too.
    async fn check(&mut self) -> bool {
        self.check_with(self.options()).await
    }

    async fn check_with(&mut self, options: CaptureOptions) -> bool {
        let mut transaction = Transaction::begin(&self.fixture.history);
        let roots = self.roots();
        self.padding_was_opened();
        let tree = transaction.capture(&roots, &self.fixture.cache, &options).await.unwrap();
        let was_full_scan = self.padding_was_opened();

        let mut other =
            Transaction::begin(&History::open(self.fixture.store.clone(), None).await.unwrap());
        let scanned =
            other.capture(&roots, &StatCache::default(), &CaptureOptions::default()).await.unwrap();
        assert_eq!(format!("{tree:?}"), format!("{scanned:?}"));
        transaction.add_checkpoint(tree, None, Bytes::new()).unwrap();
        self.fixture.commit_transaction(transaction).await;
        was_full_scan
    }

    fn padding_was_opened(&self) -> bool {
        let mut events = [0; 4096];
        std::iter::from_fn(|| rustix::io::read(&self.open_watcher, &mut events).ok()).count() > 0
    }

    async fn apply(&mut self, path: PathBuf, action: FileAction) -> io::Result<()> {
        let full = self.fixture.work.join(&path);
        let outside = self.fixture.temp.join("outside/it");
        match action {
            FileAction::Edit(edit) => apply(&self.fixture.work, &path, &edit)?,
            FileAction::LinkOut => fs::hard_link(full, outside)?,
            FileAction::MoveOut => fs::rename(full, outside)?,
            FileAction::MoveIn => fs::rename(outside, full)?,
            FileAction::EditOutside(edit) => {
                apply(&self.fixture.temp, "outside/it".as_ref(), &edit)?
            }
            FileAction::WriteThroughBriefLink(byte) => {
                let link = self.fixture.temp.join("outside/brief");
                fs::hard_link(full, &link)?;
                let file = File::options().read(true).write(true).open(&link);
                fs::remove_file(link)?;
                file?.write_all(&[byte])?;
            }
            FileAction::Map => {
                let file = File::options().read(true).write(true).open(&full)?;
                if file.metadata()?.is_file() {
                    self.maps.push((file, Mapping::new(&full)));
                }
            }
            FileAction::WriteMaps(byte) => {
                let has_a_byte = |(file, _): &&(File, _)| file.metadata().unwrap().len() > 0;
                self.maps.iter().filter(has_a_byte).for_each(|(_, map)| map.write(byte));
            }
            FileAction::Unmap => self.maps.clear(),
            FileAction::Socket => drop(UnixListener::bind(full)?),
            FileAction::Exclude => self.excluded = vec![format!("/{}", path.display())],
            FileAction::DropACapture => {
                let mut transaction = Transaction::begin(&self.fixture.history);
                transaction
                    .capture(&self.roots(), &self.fixture.cache, &self.options())
                    .await
                    .unwrap();
            }
            FileAction::GiveUpACapture => {
                let large = self.fixture.work.join("large");
                File::create(&large)?.set_len(9 << 20)?;
                let mut transaction = Transaction::begin(&self.fixture.history);
                let roots = self.roots();
                let tree = transaction
                    .capture_if_quick(&roots, &self.fixture.cache, &self.options())
                    .await;
                assert!(tree.unwrap().is_none());
                fs::remove_file(large)?;
            }
        }
        Ok(())
    }

    async fn apply_or_panic(&mut self, path: &str, action: FileAction) {
        self.apply(path.into(), action).await.unwrap();
    }
}

#[derive(Clone, Debug)]
enum FileAction {
    Edit(Edit),
    /// Makes a hard link to the path from outside the root.
    LinkOut,
    /// Moves the path out of the root.
    MoveOut,
    /// Moves the entry that is outside the root to the path.
    MoveIn,
    /// Edits the entry that is outside the root.
    EditOutside(Edit),
    /// Opens the file through a hard link outside the root, removes that link, and writes.
    WriteThroughBriefLink(u8),
    /// Maps the file writable.
    Map,
    /// Writes through every map.
    WriteMaps(u8),
    /// Ends every map.
    Unmap,
    /// Creates a socket at the path.
    Socket,
    /// Makes the path the only excluded one.
    Exclude,
    /// Captures the root in a transaction that is never committed.
    DropACapture,
    /// Runs a quick capture that exceeds its budget.
    GiveUpACapture,
}

fn action() -> impl Strategy<Value = FileAction> {
    use FileAction::*;
    prop_oneof![
        10 => edit().prop_map(FileAction::Edit),
        2 => edit().prop_map(EditOutside),
        2 => any::<u8>().prop_map(WriteThroughBriefLink),
        3 => any::<u8>().prop_map(WriteMaps),
        6 => select(vec![LinkOut, MoveOut, MoveIn, Map, Map, Unmap]),
        2 => select(vec![Socket, Exclude, DropACapture, GiveUpACapture]),
    ]
}

async fn run_rounds(rounds: Vec<(Vec<(PathBuf, FileAction)>, bool)>) {
    let mut watched = WatchedFixture::new().await;
    for (actions, waits) in rounds {
        for (path, action) in actions {
            // Many actions are invalid for the entry at their path. Those fail and change nothing.
            watched.apply(path, action).await.ok();
        }
        if waits {
            wait_for_clock_tick().await;
        }
        if watched.check().await {
            // This adds the watches again for the next round.
            watched.check().await;
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("AGENTD_FUZZ_CASES").map_or(12, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_watched_capture_equals_a_full_scan(
        rounds in vec((vec((path(), action()), 1..6), prop::bool::weighted(0.8)), 8..16),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(run_rounds(rounds));
    }
}

#[tokio::test]
async fn changes_that_show_in_no_directory_are_found_without_a_full_scan() {
    check_hidden_changes(&mut WatchedFixture::new().await).await;
}

#[tokio::test]
async fn hidden_changes_are_found_on_tmpfs() {
    let Some(_namespaces) = Namespaces::enter() else { return };
    check_hidden_changes(&mut WatchedFixture::new().await).await;
}

/// The files start in the lower layer, as those of a container's image do.
#[tokio::test]
async fn hidden_changes_are_found_on_overlayfs() {
    let Some(namespaces) = Namespaces::enter() else { return };
    let mut watched =
        WatchedFixture::unwatched(|fixture| namespaces.mount_overlay(&fixture.temp)).await;
    watched.capture_until_watched().await;
    check_hidden_changes(&mut watched).await;
    namespaces.unmount(&watched.fixture.temp);
}

#[tokio::test]
async fn a_root_is_scanned_in_full_once_the_kernel_refuses_a_watch() {
    let Some(namespaces) = Namespaces::enter() else { return };
    let mut watched = WatchedFixture::new().await;
    namespaces.limit_watches(1);
    watched.fixture.write("a/unwatched", "first");
    wait_for_clock_tick().await;
    assert!(!watched.check().await);
    for contents in ["second", "third"] {
        watched.fixture.write("a/unwatched", contents);
        wait_for_clock_tick().await;
        assert!(watched.check().await);
    }
}

#[tokio::test]
async fn a_root_whose_directories_are_over_the_quota_of_watches_is_scanned_in_full() {
    let Some(namespaces) = Namespaces::enter() else { return };
    // They fit in the kernel's limit, but not in the half of it that this process may use.
    namespaces.limit_watches(14);
    let mut watched = WatchedFixture::unwatched(|_| {}).await;
    for _ in 0..4 {
        wait_for_clock_tick().await;
        assert!(watched.check().await);
    }
}

#[tokio::test]
async fn a_root_whose_files_are_over_the_quota_has_its_directories_watched() {
    let Some(namespaces) = Namespaces::enter() else { return };
    namespaces.limit_watches(400);
    let mut watched = WatchedFixture::new().await;
    let write = |seed| FileAction::Edit(Edit::Write { offset: 0, seed, length: 9 });
    let link = FileAction::Edit(Edit::HardLink("a/c/c".into()));
    let steps = [
        (false, vec![("a/a/a", write(1)), ("b/a", FileAction::Edit(Edit::Mode(0o400)))]),
        (false, vec![("b/c/a", FileAction::Map), ("", FileAction::WriteMaps(1))]),
        (false, vec![("", FileAction::WriteMaps(2))]),
        (false, vec![("", FileAction::WriteMaps(3)), ("", FileAction::Unmap)]),
        (false, vec![("b/b/b", FileAction::MoveOut), ("c/in", FileAction::MoveIn)]),
        (true, vec![("c/new", link), ("c/new", write(2))]),
    ];
    for (is_full_scan, step) in steps {
        for (path, action) in step.clone() {
            watched.apply_or_panic(path, action).await;
        }
        wait_for_clock_tick().await;
        assert_eq!(watched.check().await, is_full_scan, "after {step:?}");
        assert!(!watched.check().await);
    }
    watched.fixture.round_trip().await;
}

#[tokio::test]
async fn a_root_that_outgrows_the_quota_goes_on_with_its_directories_watched() {
    let Some(namespaces) = Namespaces::enter() else { return };
    namespaces.limit_watches(600);
    let mut watched = WatchedFixture::new().await;
    for number in 0..50 {
        watched.fixture.write(format!("a/more-{number}"), "");
    }
    watched.check().await;
    watched.capture_until_watched().await;
}

async fn check_hidden_changes(watched: &mut WatchedFixture) {
    let write = |seed| Edit::Write { offset: 0, seed, length: 9 };
    let steps = [
        vec![("a/a/a", FileAction::WriteThroughBriefLink(1))],
        vec![("b/b/b", FileAction::LinkOut)],
        vec![("", FileAction::EditOutside(write(1)))],
        vec![("c/new", FileAction::Edit(Edit::HardLink("a/c/c".into())))],
        vec![("b/c/a", FileAction::Map), ("", FileAction::WriteMaps(1))],
        vec![("", FileAction::WriteMaps(2)), ("", FileAction::Unmap)],
        vec![("b/c/a", FileAction::Map), ("", FileAction::WriteMaps(3)), ("", FileAction::Unmap)],
        vec![("a/a/a", FileAction::Edit(write(2))), ("", FileAction::GiveUpACapture)],
        vec![("a/a", FileAction::Edit(Edit::Remove)), ("a/a/b", FileAction::Edit(write(3)))],
        vec![("a/a/b", FileAction::Edit(Edit::Mode(0))), ("a/a", FileAction::Edit(Edit::Mode(0)))],
    ];
    for step in steps {
        for (path, action) in step.clone() {
            watched.apply_or_panic(path, action).await;
        }
        wait_for_clock_tick().await;
        assert!(!watched.check().await, "full scan after {step:?}");
        assert!(!watched.check().await);
    }
    watched.fixture.round_trip().await;
}

#[tokio::test]
async fn every_doubt_causes_a_full_scan() {
    let mut watched = WatchedFixture::new().await;
    assert!(watched.check_with(watched.options().full_scan(true)).await);

    watched.capture_until_watched().await;
    assert!(
        watched.check_with(CaptureOptions::with_mapped_files(["/[aio] (deleted)".into()])).await
    );

    watched.capture_until_watched().await;
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let mut log = File::options().append(true).open(watched.fixture.work.join("a/b")).unwrap();
    (0..limit.trim().parse().unwrap()).for_each(|_: u32| log.write_all(b".").unwrap());
    watched.fixture.write("c/c/c", "its event is lost");
    assert!(watched.check().await);

    watched.capture_until_watched().await;
    watched.excluded = vec!["/moved/c/a".into()];
    assert!(watched.check().await);

    watched.capture_until_watched().await;
    watched.apply_or_panic("moved", FileAction::Edit(Edit::Rename("b".into()))).await;
    assert!(watched.check().await);

    watched.capture_until_watched().await;
    watched.fixture.write("c/c/c", random_bytes(1, 100));
    wait_for_clock_tick().await;
    watched.apply_or_panic("", FileAction::DropACapture).await;
    assert!(watched.check().await);

    watched.excluded.clear();
    watched.capture_until_watched().await;
    let id = watched.fixture.commit().await;
    let expected = snapshot(&watched.fixture.work);
    watched.fixture.write("c/c/c", "undone");
    watched.fixture.restore(&id, &watched.roots()).await.unwrap();
    watched.check().await;
    assert_eq!(snapshot(&watched.fixture.round_trip().await), expected);
}

#[tokio::test]
async fn a_root_whose_path_leads_elsewhere_is_scanned_in_full() {
    let mut watched = WatchedFixture::new().await;
    let link = watched.fixture.temp.join("link");
    let other = watched.fixture.temp.join("outside");
    std::os::unix::fs::symlink(&watched.fixture.work, &link).unwrap();
    watched.fixture.work = link.clone();
    watched.capture_until_watched().await;
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(other, link).unwrap();
    watched.check().await;
}

#[tokio::test]
async fn what_changes_during_a_capture_is_found_by_the_next() {
    let mut watched = WatchedFixture::new().await;
    let mut runner = TestRunner::deterministic();
    // Changing a mode while a permission guard holds it may fail a capture, which is not tested
    // here.
    let harmless = edit().prop_filter("a mode", |edit| !matches!(edit, Edit::Mode(_)));
    let edits = vec((path(), harmless), 30);
    for _ in 0..20 {
        let edits = edits.new_tree(&mut runner).unwrap().current();
        let work = watched.fixture.work.clone();
        let writer = std::thread::spawn(move || {
            edits.iter().for_each(|(path, edit)| drop(apply(&work, path, edit)));
        });
        let mut transaction = Transaction::begin(&watched.fixture.history);
        let tree = loop {
            let tree = transaction
                .capture(&watched.roots(), &watched.fixture.cache, &watched.options())
                .await
                .unwrap();
            if writer.is_finished() {
                break tree;
            }
        };
        writer.join().unwrap();
        transaction.add_checkpoint(tree, None, Bytes::new()).unwrap();
        watched.fixture.commit_transaction(transaction).await;
        wait_for_clock_tick().await;
        watched.check().await;
        watched.check().await;
    }
}
