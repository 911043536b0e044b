//! What a restore does to the directory that it finds.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use agentd_checkpoint::{
    CaptureOptions, Error, Root, Transaction, is_empty_directory, remove_tree,
};

use crate::fixture::{Fixture, chmod, roots};
use crate::snapshot::snapshot;

fn excluding(f: &Fixture, globs: &[&str]) -> [Root; 1] {
    let globs: Vec<_> = globs.iter().map(|glob| glob.to_string()).collect();
    [Root::new("work", &f.work).exclude(&globs).unwrap()]
}

#[tokio::test]
async fn the_target_keeps_its_inode_and_needs_no_writable_parent() {
    let mut f = Fixture::new().await;
    f.write("directory/file", "kept");
    let (before, id) = (snapshot(&f.work), f.commit().await);
    let (inode, outside) = (f.work.metadata().unwrap().ino(), f.base.join("outside"));
    fs::rename(f.work.join("directory"), &outside).unwrap();
    fs::write(outside.join("file"), "not to be touched").unwrap();
    symlink(&outside, f.work.join("directory")).unwrap();
    f.write("extra/file", "goes");
    chmod(&f.base, 0o500);
    f.restore(&id, &roots(&f.work)).await.unwrap();
    assert_eq!((snapshot(&f.work), f.work.metadata().unwrap().ino()), (before, inode));
    assert_eq!(fs::read(outside.join("file")).unwrap(), b"not to be touched");
}

#[tokio::test]
async fn excluded_paths_are_in_no_checkpoint_and_outlive_a_restore() {
    let mut f = Fixture::new().await;
    let stored = ["a/keep.log", "a/build", "a/top", "a/file"];
    let excluded = ["x.log", "a/b/y.log", "build/out", "top", "a/secret"];
    for path in stored.iter().chain(&excluded) {
        f.write(path, "old");
    }
    let root = excluding(&f, &["*.log", "!keep.log", "build/", "/top", "a/secret"]);
    let (id, copy) = (f.commit_roots(&root, &CaptureOptions::default()).await, f.base.join("copy"));
    f.restore(&id, &roots(&copy)).await.unwrap();
    for path in stored.iter().chain(&excluded).chain(&["new/z.log", "new/extra"]) {
        f.write(path, "new");
    }
    chmod(&f.work.join("a"), 0);
    chmod(&f.work.join("new"), 0o500);
    f.restore(&id, &root).await.unwrap();

    let read = |path: &str| fs::read_to_string(f.work.join(path)).unwrap();
    assert!(stored.iter().all(|path| read(path) == "old" && copy.join(path).exists()));
    assert!(excluded.iter().all(|path| read(path) == "new" && !copy.join(path).exists()));
    assert!(read("new/z.log") == "new" && !f.work.join("new/extra").exists());
    assert_eq!(f.work.join("new").metadata().unwrap().mode() & 0o777, 0o500);
}

#[tokio::test]
async fn an_excluded_path_in_the_way_refuses_the_restore() {
    let mut f = Fixture::new().await;
    let file = f.write("entry", "a file");
    let id = f.commit().await;
    fs::remove_file(file).unwrap();
    f.write("entry/x.log", "in no checkpoint");
    let before = snapshot(&f.work);
    let error = f.restore(&id, &excluding(&f, &["*.log"])).await.unwrap_err();
    assert_eq!((error.code(), snapshot(&f.work)), ("WORKSPACE_CONFLICT", before));
}

#[tokio::test]
async fn what_a_crashed_restore_left_is_ignored_and_then_removed() {
    let mut f = Fixture::new().await;
    f.write(".agentd-restore-5f0c91d7/new/file", "half written");
    assert!(is_empty_directory(&f.work).unwrap());
    f.write("file", "bytes");
    assert!(!is_empty_directory(&f.work).unwrap());
    let id = f.commit().await;
    assert_eq!(f.history.find(&id).unwrap().files, 1);
    f.restore(&id, &roots(&f.work)).await.unwrap();
    assert_eq!(f.work.read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn bad_arguments_are_refused() {
    let mut f = Fixture::new().await;
    let (id, missing) = (f.commit().await, f.base.join("missing/too"));
    assert!(is_empty_directory(&missing).unwrap() && remove_tree(&missing).is_ok());
    let unknown = f.restore(&"0123456789ab".parse().unwrap(), &roots(&missing)).await;
    assert!(matches!(unknown, Err(Error::NoSuchCheckpoint { .. })));
    let unnamed = f.restore(&id, &[Root::new("other", &missing)]).await;
    assert!(matches!(unnamed, Err(Error::Invalid { .. })));
    assert!(
        ["[", "", "/"]
            .iter()
            .all(|glob| Root::new("work", "").exclude(&[glob.to_string()]).is_err())
    );

    let mut draft = Transaction::begin(&f.history);
    let failed = draft.capture(&roots(&missing), &f.cache, &CaptureOptions::default()).await;
    assert!(matches!(failed, Err(Error::Local { .. })));
    assert!(matches!(draft.prepare(1).await, Err(Error::Aborted)));
}
