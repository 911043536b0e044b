//! Tests with malformed stores whose checksums are all correct. Reading one may fail or succeed,
//! but it must not panic or touch anything outside its target.

mod builder;
mod mutator;

use std::fs;
use std::path::Path;

use tokio::sync::mpsc;

use self::builder::{CHECKPOINT, FormatLayer, ROOT, StoreBuilder, entry, file, symlink};
use self::mutator::Mutator;
use super::chunk::Blob;
use super::directory::Node;
use super::tree::{HardLinkName, HardLinkTable};
use crate::{Error, History, Result, Root, StatCache, Store, Transaction, remove_tree};

/// `AGENTD_FUZZ_CASES` overrides this number, and `AGENTD_FUZZ_SEED` chooses the first seed.
const QUICK_CASES: u64 = 400;
/// A reader of a stream stops after this many items.
const ITEMS_READ: usize = 64;

/// A store, a target, and a canary file beside the target that no restore may touch.
struct Fixture {
    temp: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let fixture = Self { temp: tempfile::tempdir().unwrap() };
        fs::create_dir_all(fixture.temp.path().join("near/outside")).unwrap();
        fs::write(fixture.temp.path().join("near/outside/canary"), "untouched").unwrap();
        fixture
    }

    async fn open(&self, builder: StoreBuilder<'_>, listing: Blob, links: Blob) -> Result<History> {
        let store = Store::open(self.temp.path().join("store").to_str().unwrap()).await.unwrap();
        builder.publish(store, listing, links).await
    }

    async fn restore(&self, history: &History) -> Result<()> {
        let near = self.temp.path().join("near");
        let canary_stats = || {
            let stat = |path: &Path| {
                use std::os::unix::fs::MetadataExt;
                let found = path.symlink_metadata().unwrap();
                (found.mode(), found.nlink(), found.size(), found.ctime(), found.ctime_nsec())
            };
            ["outside", "outside/canary"].map(|path| stat(&near.join(path)))
        };
        let before = canary_stats();
        let target = near.join("target");
        fs::create_dir(&target).unwrap();
        let roots = [Root::new(ROOT, &target)];
        let restored = history.restore(&CHECKPOINT, &roots, &StatCache::default()).await;
        assert!(restored.is_ok() || fs::read_dir(&target).unwrap().next().is_none());
        remove_tree(&target).unwrap();
        assert_eq!((canary_stats(), fs::read_dir(&near).unwrap().count()), (before, 1));
        restored
    }
}

async fn read_some<T>(mut stream: mpsc::Receiver<T>) {
    for _ in 0..ITEMS_READ {
        stream.recv().await;
    }
}

fn links(builder: &mut StoreBuilder, paths: &[&str]) -> Blob {
    let name = |path: &&str| HardLinkName { root: ROOT.into(), path: path.as_bytes().into() };
    builder.blob(
        FormatLayer::Links,
        HardLinkTable { groups: vec![paths.iter().map(name).collect()] }.encode(),
    )
}

/// A tree with every kind of entry, and with a link that leads to the canary.
fn ordinary_tree(builder: &mut StoreBuilder) -> (Blob, Blob) {
    let one = file(builder);
    let two = file(builder);
    let fifo = Node::Fifo { attributes: builder::attributes() };
    let inner = builder.directory(vec![entry("canary", one), entry("pipe", fifo)]);
    let listing = builder.directory(vec![
        entry("a", symlink("../outside")),
        entry("b", Node::Directory { listing: inner }),
        entry("c", two),
    ]);
    (listing, links(builder, &["b/canary", "c"]))
}

async fn assert_refused(reason: &str, builder: StoreBuilder<'_>, listing: Blob, links: Blob) {
    let fixture = Fixture::new();
    let history = fixture.open(builder, listing, links).await.unwrap();
    let error = fixture.restore(&history).await.unwrap_err();
    assert!(
        matches!(error, Error::Corrupt { .. }) && error.to_string().contains(reason),
        "{error}"
    );
}

#[tokio::test]
async fn a_built_store_with_nothing_wrong_in_it_restores() {
    let fixture = Fixture::new();
    let mut builder = StoreBuilder::unaltered();
    let (listing, links) = ordinary_tree(&mut builder);
    let history = fixture.open(builder, listing, links).await.unwrap();
    history.verify().await.unwrap();
    fixture.restore(&history).await.unwrap();
}

#[tokio::test]
async fn mutated_stores_are_read_safely() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("AGENTD_FUZZ_SEED", 0);
    let cases = setting("AGENTD_FUZZ_CASES", QUICK_CASES);
    let mut restored = 0;
    for seed in first..first + cases {
        println!("seed {seed}");
        let mut mutator = Mutator::new(seed);
        let mutated_layer = FormatLayer::ALL[seed as usize % FormatLayer::ALL.len()];
        let mut builder = StoreBuilder::new(move |layer, bytes| {
            if layer == mutated_layer {
                mutator.mutate(bytes);
            }
        });
        let fixture = Fixture::new();
        let (listing, links) = ordinary_tree(&mut builder);
        let Ok(history) = fixture.open(builder, listing, links).await else { continue };
        restored += u64::from(fixture.restore(&history).await.is_ok());
        history.verify().await.ok();
        history.attachment("notes").await.ok();
        let (tar, pieces) = mpsc::channel(1);
        tokio::join!(history.export(&CHECKPOINT, ROOT, tar), read_some(pieces)).0.ok();
        Transaction::begin(&history).prepare(1).await.ok();
    }
    // If almost none restored, the mutations never got past the decoders. If almost all did, they
    // changed nothing.
    assert!(cases < QUICK_CASES || (cases / 50..cases * 9 / 10).contains(&restored), "{restored}");
}

#[tokio::test]
async fn a_name_cannot_lead_out_of_the_target() {
    for name in ["..", ".", "/", "../outside/canary", "a/canary"] {
        let mut builder = StoreBuilder::unaltered();
        let child = entry(name, file(&mut builder));
        let listing = builder.directory(vec![child]);
        assert_refused("leads out", builder, listing, Blob::default()).await;
    }
}

#[tokio::test]
async fn a_link_and_a_directory_cannot_share_a_name() {
    let mut builder = StoreBuilder::unaltered();
    let child = entry("canary", file(&mut builder));
    let directory = Node::Directory { listing: builder.directory(vec![child]) };
    let listing = builder.directory(vec![entry("a", symlink("../outside")), entry("a", directory)]);
    assert_refused("names repeat", builder, listing, Blob::default()).await;
}

#[tokio::test]
async fn a_hard_link_cannot_reach_through_a_symbolic_link_or_a_parent() {
    for path in ["a/canary", "../outside/canary", "/c", "b"] {
        let mut builder = StoreBuilder::unaltered();
        let (listing, _) = ordinary_tree(&mut builder);
        let table = links(&mut builder, &[path, "c"]);
        assert_refused("names no file", builder, listing, table).await;
    }
}

#[tokio::test]
async fn a_false_count_of_entries_is_refused() {
    let mut builder = StoreBuilder::new(|layer, bytes| {
        if layer == FormatLayer::Listing {
            bytes.pop();
            bytes.extend(super::codec::encode(|out| {
                out.number(super::limit::Limit::TREE_ENTRIES.max)
            }));
        }
    });
    let listing = builder.directory(Vec::new());
    assert_refused("ends too soon", builder, listing, Blob::default()).await;
}

#[tokio::test]
async fn a_frame_cannot_expand_beyond_its_index() {
    let mut builder = StoreBuilder::new(|layer, bytes| {
        if layer == FormatLayer::Frame {
            // Run-length blocks of 128 KiB each: 16 GiB from 512 KiB.
            *bytes = [&b"\x28\xb5\x2f\xfd\x00\x58"[..], &b"\x02\x00\x10x".repeat(1 << 17)].concat();
        }
    });
    let listing = builder.directory(Vec::new());
    assert_refused("does not decompress", builder, listing, Blob::default()).await;
}

#[tokio::test]
async fn a_directory_cannot_contain_itself() {
    let mut builder = StoreBuilder::unaltered();
    let listing = builder.directory_in_itself();
    assert_refused("does not match its hash", builder, listing, Blob::default()).await;
}

#[tokio::test]
async fn a_few_listings_cannot_describe_an_endless_tree() {
    let mut builder = StoreBuilder::unaltered();
    let pipes = (0..10_000).map(|number| {
        entry(&format!("p{number:04}"), Node::Fifo { attributes: builder::attributes() })
    });
    let mut listing = builder.directory(pipes.collect());
    for _ in 0..12 {
        let copy = |name| entry(name, Node::Directory { listing: listing.clone() });
        listing = builder.directory(vec![copy("a"), copy("b")]);
    }
    assert_refused("larger than any", builder, listing, Blob::default()).await;
}
