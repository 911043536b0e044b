//! Random trees and edits: every retained checkpoint restores as its workspace was.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use agentd_checkpoint::{StatCache, remove_tree};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rustix::fs::{CWD, Mode, XattrFlags};

use crate::fixture::{Fixture, noise, roots, settle};
use crate::snapshot::snapshot;

#[derive(Clone, Debug)]
pub enum Edit {
    Write { offset: u64, seed: u64, length: usize },
    Truncate(u64),
    Directory,
    Symlink(PathBuf),
    HardLink(PathBuf),
    Rename(PathBuf),
    Fifo,
    Mode(u32),
    Xattr(u8),
    Remove,
}

/// What happens after a round's checkpoint.
#[derive(Clone, Debug)]
enum Then {
    Continue,
    Restart,
    RollBack,
}

pub fn path() -> impl Strategy<Value = PathBuf> {
    vec(select(&["a", "b", "c"][..]), 1..4).prop_map(|names| names.iter().collect())
}

pub fn edit() -> impl Strategy<Value = Edit> {
    let write = (select(&[0, 5, 100_000][..]), 0..4u64, select(&[0, 9, 5000, 600_000][..]));
    prop_oneof![
        5 => write.prop_map(|(offset, seed, length)| Edit::Write { offset, seed, length }),
        1 => (0..200_000u64).prop_map(Edit::Truncate),
        1 => Just(Edit::Directory),
        1 => path().prop_map(Edit::Symlink),
        3 => path().prop_map(Edit::HardLink),
        3 => path().prop_map(Edit::Rename),
        1 => Just(Edit::Fifo),
        1 => select(&[0, 0o400, 0o555, 0o700, 0o755][..]).prop_map(Edit::Mode),
        1 => any::<u8>().prop_map(Edit::Xattr),
        1 => Just(Edit::Remove),
    ]
}

pub fn apply(top: &Path, path: &Path, edit: &Edit) -> io::Result<()> {
    let path = top.join(path);
    fs::create_dir_all(path.parent().unwrap())?;
    // With reading too, opening a FIFO does not wait for another end.
    let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
    match edit {
        Edit::Write { offset, seed, length } => {
            open()?.write_all_at(&noise(*seed, *length), *offset)
        }
        Edit::Truncate(size) => open()?.set_len(*size),
        Edit::Directory => fs::create_dir(path),
        Edit::Symlink(target) => symlink(target, path),
        Edit::HardLink(other) => fs::hard_link(top.join(other), path),
        Edit::Rename(other) => fs::rename(top.join(other), path),
        Edit::Fifo => Ok(rustix::fs::mkfifoat(CWD, path, Mode::RWXU)?),
        Edit::Mode(mode) => Ok(rustix::fs::chmod(path, Mode::from_raw_mode(*mode))?),
        Edit::Xattr(value) => {
            Ok(rustix::fs::setxattr(path, "user.a", &[*value], XattrFlags::empty())?)
        }
        Edit::Remove => remove_tree(&path),
    }
}

type Round = (Vec<(PathBuf, Edit)>, Then);

async fn check(rounds: Vec<Round>) {
    let mut f = Fixture::new().await;
    f.keep_last = 3;
    let mut taken = Vec::new();
    for (edits, then) in rounds {
        for (path, edit) in edits {
            // Many edits make no sense for what is at their path, and those change nothing.
            apply(&f.work, &path, &edit).ok();
        }
        settle().await;
        taken.push((f.commit().await, snapshot(&f.work)));
        match then {
            Then::Continue => {}
            Then::Restart => {
                (f.history, f.cache) = (f.reopen().await.unwrap(), StatCache::default())
            }
            Then::RollBack => {
                let (id, expected) = &taken[taken.len().saturating_sub(2)];
                f.restore(id, &roots(&f.work)).await.unwrap();
                assert_eq!(&snapshot(&f.work), expected);
            }
        }
    }
    let copy = f.base.join("copy");
    for (id, expected) in taken.iter().rev().take(f.keep_last) {
        f.restore(id, &roots(&copy)).await.unwrap();
        assert_eq!(&snapshot(&copy), expected);
    }
}

fn round() -> impl Strategy<Value = Round> {
    let then = select(&[Then::Continue, Then::Continue, Then::Restart, Then::RollBack][..]);
    (vec((path(), edit()), 0..20), then)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_retained_checkpoint_restores_as_it_was(rounds in vec(round(), 1..8)) {
        tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(check(rounds));
    }
}
