//! Stores that no writer makes, with every checksum right. Reading one must fail or succeed
//! without a panic, and touch nothing outside its target.

mod forge;
mod mutate;

use std::fs;
use std::path::Path;

use tokio::sync::mpsc;

use self::forge::{CHECKPOINT, Forge, Layer, ROOT, entry, file, symlink};
use self::mutate::Mutator;
use super::directory::Node;
use super::pack::Blob;
use super::tree::{LinkName, LinkTable};
use crate::{Error, History, Result, Root, StatCache, Store, Transaction, remove_tree};

/// `AGENTD_FUZZ_CASES` asks for more, and `AGENTD_FUZZ_SEED` for others.
const QUICK_CASES: u64 = 400;
/// A reader of a stream stops after this many items.
const ITEMS_READ: usize = 64;

/// A store, a target, and beside the target a canary that no restore may reach.
struct Site(tempfile::TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::create_dir_all(site.0.path().join("near/outside")).unwrap();
        fs::write(site.0.path().join("near/outside/canary"), "untouched").unwrap();
        site
    }

    async fn open(&self, forge: Forge<'_>, top: Blob, links: Blob) -> Result<History> {
        let store = Store::open(self.0.path().join("store").to_str().unwrap()).await.unwrap();
        forge.publish(store, top, links).await
    }

    async fn restore(&self, history: &History) -> Result<()> {
        let near = self.0.path().join("near");
        let look = || {
            let stamp = |path: &Path| {
                use std::os::unix::fs::MetadataExt;
                let found = path.symlink_metadata().unwrap();
                (found.mode(), found.nlink(), found.size(), found.ctime(), found.ctime_nsec())
            };
            ["outside", "outside/canary"].map(|path| stamp(&near.join(path)))
        };
        let (before, target) = (look(), near.join("target"));
        fs::create_dir(&target).unwrap();
        let roots = [Root::new(ROOT, &target)];
        let restored = history.restore(&CHECKPOINT, &roots, &StatCache::default()).await;
        assert!(restored.is_ok() || fs::read_dir(&target).unwrap().next().is_none());
        remove_tree(&target).unwrap();
        assert_eq!((look(), fs::read_dir(&near).unwrap().count()), (before, 1));
        restored
    }
}

async fn sample<T>(mut stream: mpsc::Receiver<T>) {
    for _ in 0..ITEMS_READ {
        stream.recv().await;
    }
}

fn links(forge: &mut Forge, paths: &[&str]) -> Blob {
    let name = |path: &&str| LinkName { root: ROOT.into(), path: path.as_bytes().into() };
    forge.blob(Layer::Links, LinkTable(vec![paths.iter().map(name).collect()]).encode())
}

/// Every kind of entry, with a link that leads to the canary.
fn ordinary_tree(forge: &mut Forge) -> (Blob, Blob) {
    let (one, two) = (file(forge), file(forge));
    let fifo = Node::Fifo { attributes: forge::attributes() };
    let inner = forge.directory(vec![entry("canary", one), entry("pipe", fifo)]);
    let top = forge.directory(vec![
        entry("a", symlink("../outside")),
        entry("b", Node::Directory { listing: inner }),
        entry("c", two),
    ]);
    (top, links(forge, &["b/canary", "c"]))
}

async fn assert_refused(reason: &str, forge: Forge<'_>, top: Blob, links: Blob) {
    let site = Site::new();
    let history = site.open(forge, top, links).await.unwrap();
    let error = site.restore(&history).await.unwrap_err();
    assert!(
        matches!(error, Error::Corrupt { .. }) && error.to_string().contains(reason),
        "{error}"
    );
}

#[tokio::test]
async fn a_forged_store_with_nothing_wrong_in_it_restores() {
    let (site, mut forge) = (Site::new(), Forge::faithful());
    let (top, links) = ordinary_tree(&mut forge);
    let history = site.open(forge, top, links).await.unwrap();
    history.verify().await.unwrap();
    site.restore(&history).await.unwrap();
}

#[tokio::test]
async fn mutated_stores_are_read_safely() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, cases) =
        (setting("AGENTD_FUZZ_SEED", 0), setting("AGENTD_FUZZ_CASES", QUICK_CASES));
    let mut restored = 0;
    for seed in first..first + cases {
        println!("seed {seed}");
        let (mut mutator, victim) =
            (Mutator::new(seed), Layer::ALL[seed as usize % Layer::ALL.len()]);
        let mut forge = Forge::new(move |layer, bytes| {
            if layer == victim {
                mutator.mutate(bytes);
            }
        });
        let (site, (top, links)) = (Site::new(), ordinary_tree(&mut forge));
        let Ok(history) = site.open(forge, top, links).await else { continue };
        restored += u64::from(site.restore(&history).await.is_ok());
        history.verify().await.ok();
        history.attachment("notes").await.ok();
        let (tar, pieces) = mpsc::channel(1);
        tokio::join!(history.export(&CHECKPOINT, ROOT, tar), sample(pieces)).0.ok();
        Transaction::begin(&history).prepare(1).await.ok();
    }
    // Otherwise the mutations stop at a checksum, or change nothing.
    assert!(cases < QUICK_CASES || (cases / 50..cases * 9 / 10).contains(&restored), "{restored}");
}

#[tokio::test]
async fn a_name_cannot_lead_out_of_the_target() {
    for name in ["..", ".", "/", "../outside/canary", "a/canary"] {
        let mut forge = Forge::faithful();
        let child = entry(name, file(&mut forge));
        let top = forge.directory(vec![child]);
        assert_refused("leads out", forge, top, Blob::default()).await;
    }
}

#[tokio::test]
async fn a_link_and_a_directory_cannot_share_a_name() {
    let mut forge = Forge::faithful();
    let child = entry("canary", file(&mut forge));
    let directory = Node::Directory { listing: forge.directory(vec![child]) };
    let top = forge.directory(vec![entry("a", symlink("../outside")), entry("a", directory)]);
    assert_refused("names repeat", forge, top, Blob::default()).await;
}

#[tokio::test]
async fn a_hard_link_cannot_reach_through_a_symbolic_link_or_a_parent() {
    for path in ["a/canary", "../outside/canary", "/c", "b"] {
        let mut forge = Forge::faithful();
        let (top, _) = ordinary_tree(&mut forge);
        let table = links(&mut forge, &[path, "c"]);
        assert_refused("names no file", forge, top, table).await;
    }
}

#[tokio::test]
async fn a_count_is_not_believed() {
    let mut forge = Forge::new(|layer, bytes| {
        if layer == Layer::Listing {
            bytes.pop();
            bytes.extend(super::codec::encode(|out| out.number(super::Limit::ENTRIES.max)));
        }
    });
    let top = forge.directory(Vec::new());
    assert_refused("ends too soon", forge, top, Blob::default()).await;
}

#[tokio::test]
async fn a_frame_cannot_expand_beyond_its_index() {
    let mut forge = Forge::new(|layer, bytes| {
        if layer == Layer::Frame {
            // Run-length blocks of 128 KiB each: 16 GiB from 512 KiB.
            *bytes = [&b"\x28\xb5\x2f\xfd\x00\x58"[..], &b"\x02\x00\x10x".repeat(1 << 17)].concat();
        }
    });
    let top = forge.directory(Vec::new());
    assert_refused("does not decompress", forge, top, Blob::default()).await;
}

#[tokio::test]
async fn a_directory_cannot_contain_itself() {
    let mut forge = Forge::faithful();
    let top = forge.directory_in_itself();
    assert_refused("does not match its hash", forge, top, Blob::default()).await;
}

#[tokio::test]
async fn a_few_listings_cannot_describe_an_endless_tree() {
    let mut forge = Forge::faithful();
    let pipes = (0..10_000).map(|number| {
        entry(&format!("p{number:04}"), Node::Fifo { attributes: forge::attributes() })
    });
    let mut top = forge.directory(pipes.collect());
    for _ in 0..12 {
        let twin = |name| entry(name, Node::Directory { listing: top.clone() });
        top = forge.directory(vec![twin("a"), twin("b")]);
    }
    assert_refused("larger than any", forge, top, Blob::default()).await;
}
