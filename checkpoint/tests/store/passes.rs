//! Several captures for one checkpoint: while its writers run, and once they have stopped.

#![allow(unsafe_code, reason = "a memory map has no safe wrapper")]

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::SystemTime;

use agentd_checkpoint::{CaptureOptions, Transaction};
use bytes::Bytes;

use crate::fixture::{Fixture, noise, roots, settle};
use crate::snapshot::snapshot;

/// The first byte of a file, mapped shared and writable.
pub struct Mapping(*mut libc::c_void);

impl Mapping {
    pub fn new(path: &Path) -> Self {
        let file = File::options().read(true).write(true).open(path).unwrap();
        let (access, anywhere) = (libc::PROT_READ | libc::PROT_WRITE, std::ptr::null_mut());
        // SAFETY: the kernel chooses the address, so no memory in use is replaced.
        let map = unsafe { libc::mmap(anywhere, 1, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        assert_ne!(map, libc::MAP_FAILED);
        Self(map)
    }

    pub fn write(&self, byte: u8) {
        // SAFETY: the byte is mapped writable, and nothing shortens the file.
        unsafe { self.0.cast::<u8>().write_volatile(byte) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that was mapped, and nothing else points into it.
        unsafe { libc::munmap(self.0, 1) };
    }
}

/// Makes the last capture, commits it, and checks that it restores as the workspace is.
async fn finish(f: &mut Fixture, mut draft: Transaction) {
    let tree = f.capture(&mut draft).await;
    let id = draft.add_checkpoint(tree, None, Bytes::new()).unwrap();
    f.seal(draft).await;
    let copy = f.base.join("copy");
    f.restore(&id, &roots(&copy)).await.unwrap();
    assert_eq!(snapshot(&copy), snapshot(&f.work));
}

#[tokio::test]
async fn a_write_through_a_map_that_is_gone_by_the_last_capture_is_seen() {
    let mut f = Fixture::new().await;
    let [early, late] = ["mapped before the listing", "and after"].map(|name| f.write(name, [0]));
    let first = Mapping::new(&early);
    first.write(1);
    settle().await;
    let hint = CaptureOptions::with_mapped_files([early]).writers_running_since(SystemTime::now());
    let second = Mapping::new(&late);
    second.write(1);
    settle().await;

    let mut draft = Transaction::begin(&f.history);
    draft.capture(&roots(&f.work), &f.cache, &hint).await.unwrap();
    for mapping in [first, second] {
        mapping.write(2);
    }
    assert_eq!(fs::read(late).unwrap(), [2]);
    finish(&mut f, draft).await;
}

#[tokio::test]
async fn a_quick_capture_gives_up_on_a_build_that_one_running_capture_then_absorbs() {
    let mut f = Fixture::new().await;
    f.write("target/program", noise(1, 9 << 20));
    settle().await;
    let (mut draft, roots, frozen) =
        (Transaction::begin(&f.history), roots(&f.work), CaptureOptions::default());
    assert!(draft.capture_if_quick(&roots, &f.cache, &frozen).await.unwrap().is_none());

    let running = CaptureOptions::default().writers_running_since(SystemTime::now());
    draft.capture(&roots, &f.cache, &running).await.unwrap();
    f.write("source", "an edit");
    let tree = draft.capture_if_quick(&roots, &f.cache, &frozen).await.unwrap();
    assert_eq!(tree.unwrap().files(), 2);
    finish(&mut f, draft).await;
}
