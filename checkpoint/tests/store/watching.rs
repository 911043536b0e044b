//! A capture that relies on watches finds what a walk with no cache finds, and looks at less.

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

use crate::fixture::{Fixture, noise, roots, settle};
use crate::namespaces::Namespaces;
use crate::passes::Mapping;
use crate::random::{Edit, apply, edit, path};
use crate::snapshot::snapshot;

struct Watched {
    f: Fixture,
    excluded: Vec<String>,
    maps: Vec<(File, Mapping)>,
    /// Reports who opens `ballast`, which never changes and makes the root worth watching.
    spy: OwnedFd,
}

impl Watched {
    async fn new() -> Self {
        let mut watched = Self::unsettled(|_| {}).await;
        watched.come_to_rest().await;
        watched
    }

    /// `prepare` runs once the files are there.
    async fn unsettled(prepare: impl FnOnce(&Fixture)) -> Self {
        let mut f = Fixture::new().await;
        f.keep_last = 1;
        for number in 0..256 {
            f.write(format!("ballast/{number}"), "");
        }
        for path in ["a/a/a", "a/b", "a/c/c", "b/a", "b/b/b", "b/c/a", "c/c/c"] {
            f.write(path, path);
        }
        fs::create_dir(f.base.join("outside")).unwrap();
        prepare(&f);
        let spy = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&spy, f.work.join("ballast"), WatchFlags::OPEN).unwrap();
        Self { f, excluded: Vec::new(), maps: Vec::new(), spy }
    }

    async fn come_to_rest(&mut self) {
        settle().await;
        self.check().await;
        self.check().await;
        assert!(!self.check().await, "nothing changed, and yet the tree was walked");
    }

    fn roots(&self) -> [Root; 1] {
        roots(&self.f.work).map(|root| root.exclude(&self.excluded).unwrap())
    }

    fn hint(&self) -> CaptureOptions {
        let path = |(file, _): &(File, _)| format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        CaptureOptions::with_mapped_files(self.maps.iter().map(path))
            .writers_running_since(SystemTime::now())
    }

    /// Commits a capture and compares it with a walk. Returns whether it walked too.
    async fn check(&mut self) -> bool {
        self.check_with(self.hint()).await
    }

    async fn check_with(&mut self, hint: CaptureOptions) -> bool {
        let (mut draft, roots) = (Transaction::begin(&self.f.history), self.roots());
        self.ballast_was_opened();
        let tree = draft.capture(&roots, &self.f.cache, &hint).await.unwrap();
        let has_walked = self.ballast_was_opened();

        let mut other =
            Transaction::begin(&History::open(self.f.store.clone(), None).await.unwrap());
        let walked =
            other.capture(&roots, &StatCache::default(), &CaptureOptions::default()).await.unwrap();
        assert_eq!(format!("{tree:?}"), format!("{walked:?}"));
        draft.add_checkpoint(tree, None, Bytes::new()).unwrap();
        self.f.seal(draft).await;
        has_walked
    }

    fn ballast_was_opened(&self) -> bool {
        let mut events = [0; 4096];
        std::iter::from_fn(|| rustix::io::read(&self.spy, &mut events).ok()).count() > 0
    }

    async fn act(&mut self, path: PathBuf, act: Act) -> io::Result<()> {
        let (full, outside) = (self.f.work.join(&path), self.f.base.join("outside/it"));
        match act {
            Act::Edit(edit) => apply(&self.f.work, &path, &edit)?,
            Act::LinkOut => fs::hard_link(full, outside)?,
            Act::MoveOut => fs::rename(full, outside)?,
            Act::MoveIn => fs::rename(outside, full)?,
            Act::EditOutside(edit) => apply(&self.f.base, "outside/it".as_ref(), &edit)?,
            Act::WriteThroughBriefLink(byte) => {
                let link = self.f.base.join("outside/brief");
                fs::hard_link(full, &link)?;
                let file = File::options().read(true).write(true).open(&link);
                fs::remove_file(link)?;
                file?.write_all(&[byte])?;
            }
            Act::Map => {
                let file = File::options().read(true).write(true).open(&full)?;
                if file.metadata()?.is_file() {
                    self.maps.push((file, Mapping::new(&full)));
                }
            }
            Act::WriteMaps(byte) => {
                let has_a_byte = |(file, _): &&(File, _)| file.metadata().unwrap().len() > 0;
                self.maps.iter().filter(has_a_byte).for_each(|(_, map)| map.write(byte));
            }
            Act::Unmap => self.maps.clear(),
            Act::Socket => drop(UnixListener::bind(full)?),
            Act::Exclude => self.excluded = vec![format!("/{}", path.display())],
            Act::DropACapture => {
                let mut draft = Transaction::begin(&self.f.history);
                draft.capture(&self.roots(), &self.f.cache, &self.hint()).await.unwrap();
            }
            Act::GiveUpACapture => {
                let large = self.f.work.join("large");
                File::create(&large)?.set_len(9 << 20)?;
                let (mut draft, roots) = (Transaction::begin(&self.f.history), self.roots());
                let tree = draft.capture_if_quick(&roots, &self.f.cache, &self.hint()).await;
                assert!(tree.unwrap().is_none());
                fs::remove_file(large)?;
            }
        }
        Ok(())
    }

    async fn must(&mut self, path: &str, act: Act) {
        self.act(path.into(), act).await.unwrap();
    }
}

#[derive(Clone, Debug)]
enum Act {
    Edit(Edit),
    LinkOut,
    MoveOut,
    MoveIn,
    EditOutside(Edit),
    WriteThroughBriefLink(u8),
    Map,
    WriteMaps(u8),
    Unmap,
    Socket,
    Exclude,
    DropACapture,
    GiveUpACapture,
}

fn act() -> impl Strategy<Value = Act> {
    use Act::*;
    prop_oneof![
        10 => edit().prop_map(Act::Edit),
        2 => edit().prop_map(EditOutside),
        2 => any::<u8>().prop_map(WriteThroughBriefLink),
        3 => any::<u8>().prop_map(WriteMaps),
        6 => select(vec![LinkOut, MoveOut, MoveIn, Map, Map, Unmap]),
        2 => select(vec![Socket, Exclude, DropACapture, GiveUpACapture]),
    ]
}

async fn play(rounds: Vec<(Vec<(PathBuf, Act)>, bool)>) {
    let mut w = Watched::new().await;
    for (acts, settles) in rounds {
        for (path, act) in acts {
            // Many make no sense for what is at their path, and those change nothing.
            w.act(path, act).await.ok();
        }
        if settles {
            settle().await;
        }
        if w.check().await {
            // So that the next round meets watches again.
            w.check().await;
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
    fn a_watched_capture_equals_a_walk(
        rounds in vec((vec((path(), act()), 1..6), prop::bool::weighted(0.8)), 8..16),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(play(rounds));
    }
}

#[tokio::test]
async fn changes_that_show_in_no_directory_are_found_without_a_walk() {
    make_quiet_changes(&mut Watched::new().await).await;
}

#[tokio::test]
async fn they_are_found_on_tmpfs() {
    let Some(_inside) = Namespaces::enter() else { return };
    make_quiet_changes(&mut Watched::new().await).await;
}

/// The files start in the lower layer, as those of a container's image do.
#[tokio::test]
async fn they_are_found_on_overlayfs() {
    let Some(inside) = Namespaces::enter() else { return };
    let mut w = Watched::unsettled(|f| inside.lay_over(&f.base)).await;
    w.come_to_rest().await;
    make_quiet_changes(&mut w).await;
    inside.unmount(&w.f.base);
}

#[tokio::test]
async fn a_root_is_walked_once_the_kernel_refuses_a_watch() {
    let Some(inside) = Namespaces::enter() else { return };
    let mut w = Watched::new().await;
    inside.limit_watches(1);
    w.f.write("a/unwatched", "first");
    settle().await;
    assert!(!w.check().await);
    for contents in ["second", "third"] {
        w.f.write("a/unwatched", contents);
        settle().await;
        assert!(w.check().await);
    }
}

#[tokio::test]
async fn a_root_that_is_over_the_share_of_watches_is_walked() {
    let Some(inside) = Namespaces::enter() else { return };
    // The kernel would allow them all, but not twice over.
    inside.limit_watches(400);
    let mut w = Watched::unsettled(|_| {}).await;
    for _ in 0..4 {
        settle().await;
        assert!(w.check().await);
    }
}

async fn make_quiet_changes(w: &mut Watched) {
    let write = |seed| Edit::Write { offset: 0, seed, length: 9 };
    let steps = [
        vec![("a/a/a", Act::WriteThroughBriefLink(1))],
        vec![("b/b/b", Act::LinkOut)],
        vec![("", Act::EditOutside(write(1)))],
        vec![("c/new", Act::Edit(Edit::HardLink("a/c/c".into())))],
        vec![("b/c/a", Act::Map), ("", Act::WriteMaps(1))],
        vec![("", Act::WriteMaps(2)), ("", Act::Unmap)],
        vec![("b/c/a", Act::Map), ("", Act::WriteMaps(3)), ("", Act::Unmap)],
        vec![("a/a/a", Act::Edit(write(2))), ("", Act::GiveUpACapture)],
        vec![("a/a", Act::Edit(Edit::Remove)), ("a/a/b", Act::Edit(write(3)))],
        vec![("a/a/b", Act::Edit(Edit::Mode(0))), ("a/a", Act::Edit(Edit::Mode(0)))],
    ];
    for step in steps {
        for (path, act) in step.clone() {
            w.must(path, act).await;
        }
        settle().await;
        assert!(!w.check().await, "walked after {step:?}");
        assert!(!w.check().await);
    }
    w.f.round_trip().await;
}

#[tokio::test]
async fn every_doubt_is_met_with_a_walk() {
    let mut w = Watched::new().await;
    assert!(w.check_with(w.hint().full_scan(true)).await);

    w.come_to_rest().await;
    assert!(w.check_with(CaptureOptions::with_mapped_files(["/[aio] (deleted)".into()])).await);

    w.come_to_rest().await;
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let mut log = File::options().append(true).open(w.f.work.join("a/b")).unwrap();
    (0..limit.trim().parse().unwrap()).for_each(|_: u32| log.write_all(b".").unwrap());
    w.f.write("c/c/c", "its event is lost");
    assert!(w.check().await);

    w.come_to_rest().await;
    w.excluded = vec!["/moved/c/a".into()];
    assert!(w.check().await);

    w.come_to_rest().await;
    w.must("moved", Act::Edit(Edit::Rename("b".into()))).await;
    assert!(w.check().await);

    w.come_to_rest().await;
    w.f.write("c/c/c", noise(1, 100));
    settle().await;
    w.must("", Act::DropACapture).await;
    assert!(w.check().await);

    w.excluded.clear();
    w.come_to_rest().await;
    let (id, expected) = (w.f.commit().await, snapshot(&w.f.work));
    w.f.write("c/c/c", "undone");
    w.f.restore(&id, &w.roots()).await.unwrap();
    w.check().await;
    assert_eq!(snapshot(&w.f.round_trip().await), expected);
}

#[tokio::test]
async fn a_root_whose_path_leads_elsewhere_is_walked() {
    let mut w = Watched::new().await;
    let (link, other) = (w.f.base.join("link"), w.f.base.join("outside"));
    std::os::unix::fs::symlink(&w.f.work, &link).unwrap();
    w.f.work = link.clone();
    w.come_to_rest().await;
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(other, link).unwrap();
    w.check().await;
}

#[tokio::test]
async fn what_changes_during_a_capture_is_found_by_the_next() {
    let (mut w, mut runner) = (Watched::new().await, TestRunner::deterministic());
    // A mode that changes under a loan may fail a capture, which is not the matter here.
    let harmless = edit().prop_filter("a mode", |edit| !matches!(edit, Edit::Mode(_)));
    let edits = vec((path(), harmless), 30);
    for _ in 0..20 {
        let (edits, work) = (edits.new_tree(&mut runner).unwrap().current(), w.f.work.clone());
        let writer = std::thread::spawn(move || {
            edits.iter().for_each(|(path, edit)| drop(apply(&work, path, edit)));
        });
        let mut draft = Transaction::begin(&w.f.history);
        let tree = loop {
            let tree = draft.capture(&w.roots(), &w.f.cache, &w.hint()).await.unwrap();
            if writer.is_finished() {
                break tree;
            }
        };
        writer.join().unwrap();
        draft.add_checkpoint(tree, None, Bytes::new()).unwrap();
        w.f.seal(draft).await;
        settle().await;
        w.check().await;
        w.check().await;
    }
}
