//! Prefixes that share packs: forks, commits and erasures in any order, cut off or paused at any operation.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::backend::{FailureMode, FaultyBackend};
use super::fixture::{Session, wake, write_random_bytes};
use crate::{History, Journal, Result, Store};

/// More than a scan for dead chunks waits for.
const LARGE: usize = 1_100_000;
const SMALL: usize = 2_000;

struct Fixture {
    temp: TempDir,
    store: Store,
    backend: Arc<FaultyBackend>,
}

impl Fixture {
    async fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let (store, backend) = FaultyBackend::open(&temp.path().join("store")).await;
        Self { temp, store, backend }
    }

    fn work(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    async fn start(&self, name: &str, size: usize) -> Session {
        let mut session = Session::new(prefix(&self.store, name)).await;
        write_random_bytes(&self.work(name).join("first"), 0, size);
        session.commit(&self.work(name)).await.unwrap();
        session
    }

    /// Checks every stored byte of the prefix, and restores its files.
    async fn check(&self, name: &str) {
        let store = prefix(&self.store, name);
        wake(&store, &self.work(name)).await.unwrap();
        Session::open(store).await.history().verify().await.unwrap();
    }

    /// The objects of the store, apart from journals.
    fn objects(&self) -> Vec<PathBuf> {
        fn below(directory: &Path) -> Vec<PathBuf> {
            let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
            let paths = paths.filter(|path| !path.ends_with("journal"));
            paths.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] }).collect()
        }
        below(&self.temp.path().join("store"))
    }

    fn size(&self) -> usize {
        self.objects().iter().map(|path| path.metadata().unwrap().len() as usize).sum()
    }
}

fn prefix(store: &Store, name: &str) -> Store {
    store.with_prefix(name).with_layer(name)
}

async fn erase(store: &Store, name: &str) -> Result<()> {
    Journal::new(prefix(store, name)).erase().await
}

async fn fork(parent: &History, store: &Store, name: &str) -> Result<Session> {
    Session::fork(parent, prefix(store, name)).await
}

#[tokio::test]
async fn a_fork_copies_nothing_and_its_packs_go_once_it_no_longer_needs_them() {
    let fixture = Fixture::new().await;
    let parent = fixture.start("parent", LARGE).await;
    let mut child = fork(parent.history(), &fixture.store, "child").await.unwrap();
    assert!(fixture.size() < LARGE + 5_000);
    erase(&fixture.store, "parent").await.unwrap();
    fixture.check("child").await;

    fs::remove_file(fixture.work("child/first")).unwrap();
    child.commit(&fixture.work("child")).await.unwrap();
    assert!(fixture.size() < 5_000, "{:?}", fixture.objects());
}

#[tokio::test]
async fn a_parent_with_no_layer_is_copied_once() {
    let fixture = Fixture::new().await;
    let mut old = Session::new(fixture.store.with_prefix("parent")).await;
    write_random_bytes(&fixture.work("parent/first"), 0, LARGE);
    old.commit(&fixture.work("parent")).await.unwrap();
    let mut parent = Session::open(prefix(&fixture.store, "parent")).await;
    for name in ["one", "two", "three"] {
        fork(parent.history(), &fixture.store, name).await.unwrap();
        parent.commit(&fixture.work("parent")).await.unwrap();
        assert!((2 * LARGE..2 * LARGE + 20_000).contains(&fixture.size()));
    }
    // This is how the first release destroys a session.
    fs::remove_dir_all(fixture.temp.path().join("store/parent/data")).unwrap();
    for name in ["one", "two", "three"] {
        fixture.check(name).await;
        erase(&fixture.store, name).await.unwrap();
    }
    assert_eq!(fixture.objects(), [""; 0].map(PathBuf::from));
}

#[tokio::test]
async fn forks_of_forks_use_few_layers_and_never_copy_the_bulk() {
    let fixture = Fixture::new().await;
    let mut session = fixture.start("s0", LARGE).await;
    for generation in 1..30_u8 {
        let name = format!("s{generation}");
        session = fork(session.history(), &fixture.store, &name).await.unwrap();
        erase(&fixture.store, &format!("s{}", generation - 1)).await.unwrap();
        fixture.check(&name).await;
        write_random_bytes(&fixture.work(&name).join(&name), generation, SMALL);
        session.commit(&fixture.work(&name)).await.unwrap();
        let packs =
            fixture.objects().into_iter().filter(|path| path.extension() == Some("pack".as_ref()));
        let layers: BTreeSet<_> = packs.map(|pack| pack.parent().unwrap().to_owned()).collect();
        assert!(layers.len() <= 9 && fixture.size() < LARGE + 200_000, "{layers:?}");
    }
    assert_eq!(fixture.work("s29").read_dir().unwrap().count(), 30);
}

#[tokio::test]
async fn a_fork_that_races_with_the_erasure_of_its_parent_is_whole_or_fails() {
    let mut outcomes = BTreeSet::new();
    for (fork_step, erase_step) in (0..8).flat_map(|one| (0..12).map(move |other| (one, other))) {
        // The parent's packs are in the layer of a grandparent that is gone.
        let fixture = Fixture::new().await;
        let grandparent = fixture.start("grandparent", SMALL).await;
        let parent = fork(grandparent.history(), &fixture.store, "parent").await.unwrap();
        erase(&fixture.store, "grandparent").await.unwrap();
        let (other_store, other_backend) =
            FaultyBackend::open(&fixture.temp.path().join("store")).await;

        let mut forking = Box::pin(fork(parent.history(), &fixture.store, "child"));
        let mut erasing = Box::pin(erase(&other_store, "parent"));
        let forked = fixture.backend.run_until(fork_step, &mut forking).await;
        let erased = other_backend.run_until(erase_step, &mut erasing).await;
        fixture.backend.resume();
        let forked = match forked {
            Some(forked) => forked,
            None => forking.await,
        };
        other_backend.resume();
        match erased {
            Some(erased) => erased.unwrap(),
            None => erasing.await.unwrap(),
        }

        outcomes.insert(forked.is_ok());
        match forked {
            Ok(_) => fixture.check("child").await,
            Err(error) => assert!(error.is_damage(), "{error}"),
        }
        erase(&fixture.store, "child").await.unwrap();
        assert_eq!(fixture.objects(), [""; 0].map(PathBuf::from), "{fork_step} {erase_step}");
    }
    assert_eq!(outcomes.len(), 2);
}

#[tokio::test]
async fn an_erasure_that_is_cut_off_harms_no_other_and_the_next_one_finishes() {
    for (first, second) in [("parent", "child"), ("child", "parent")] {
        for (step, mode) in FailureMode::at_each_step().take_while(|(step, _)| *step < 16) {
            let fixture = Fixture::new().await;
            let parent = fixture.start("parent", SMALL).await;
            fork(parent.history(), &fixture.store, "child").await.unwrap();
            for name in [first, second] {
                fixture.backend.fail(step..usize::MAX, mode);
                let erased = erase(&fixture.store, name).await;
                fixture.backend.reset();
                if name == first {
                    fixture.check(second).await;
                }
                if erased.is_err() {
                    erase(&fixture.store, name).await.unwrap();
                }
            }
            assert_eq!(fixture.objects(), [""; 0].map(PathBuf::from), "{first} {step} {mode:?}");
        }
    }
}

/// What to do, to which session, and the operation from which the store fails.
type Action = (u8, prop::sample::Index, usize);

async fn run_actions(actions: Vec<Action>) {
    let fixture = Fixture::new().await;
    fixture.start("s", LARGE).await;
    let mut live = vec!["s".to_owned()];
    let mut ended = Vec::new();
    for (seed, (kind, chosen, failing)) in (1..).zip(actions) {
        let name = chosen.get(&live).clone();
        let mut session = Session::open(prefix(&fixture.store, &name)).await;
        let mode = if seed % 2 == 0 { FailureMode::RequestLost } else { FailureMode::ResponseLost };
        fixture.backend.fail(failing..usize::MAX, mode);
        match kind {
            0 | 1 => {
                let child = format!("s{seed}");
                let forked = fork(session.history(), &fixture.store, &child).await;
                if forked.is_ok() { &mut live } else { &mut ended }.push(child);
            }
            2 if live.len() > 1 => {
                erase(&fixture.store, &name).await.ok();
                live.retain(|other| *other != name);
                ended.push(name);
            }
            _ => {
                write_random_bytes(
                    &fixture.work(&name).join("first"),
                    seed,
                    if kind == 3 { LARGE } else { SMALL },
                );
                session.commit(&fixture.work(&name)).await.ok();
            }
        }
        fixture.backend.reset();
        for name in &live {
            fixture.check(name).await;
        }
    }
    for name in live.iter().chain(&ended) {
        erase(&fixture.store, name).await.unwrap();
    }
    assert_eq!(fixture.objects(), [""; 0].map(PathBuf::from));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(18), ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_forks_commits_erasures_and_crashes_damages_a_session_or_leaves_anything(
        actions in prop::collection::vec((0..5_u8, any::<prop::sample::Index>(), 0..40_usize), 4..14),
    ) {
        tokio::runtime::Runtime::new().unwrap().block_on(run_actions(actions));
    }
}
