//! What a restore does to the existing contents of its target.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use agentd_checkpoint::{
    CaptureOptions, Error, Root, Transaction, is_empty_directory, remove_tree,
};
use agentd_types::ErrorCode;

use crate::fixture::{Fixture, chmod, roots};
use crate::snapshot::snapshot;

fn excluding(fixture: &Fixture, globs: &[&str]) -> [Root; 1] {
    let globs: Vec<_> = globs.iter().map(|glob| glob.to_string()).collect();
    [Root::new("work", &fixture.work).exclude(&globs).unwrap()]
}

#[tokio::test]
async fn the_target_keeps_its_inode_and_needs_no_writable_parent() {
    let mut fixture = Fixture::new().await;
    fixture.write("directory/file", "kept");
    let before = snapshot(&fixture.work);
    let id = fixture.commit().await;
    let inode = fixture.work.metadata().unwrap().ino();
    let outside = fixture.temp.join("outside");
    fs::rename(fixture.work.join("directory"), &outside).unwrap();
    fs::write(outside.join("file"), "not to be touched").unwrap();
    symlink(&outside, fixture.work.join("directory")).unwrap();
    fixture.write("extra/file", "goes");
    chmod(&fixture.temp, 0o500);
    fixture.restore(&id, &roots(&fixture.work)).await.unwrap();
    assert_eq!((snapshot(&fixture.work), fixture.work.metadata().unwrap().ino()), (before, inode));
    assert_eq!(fs::read(outside.join("file")).unwrap(), b"not to be touched");
}

#[tokio::test]
async fn excluded_paths_are_in_no_checkpoint_and_outlive_a_restore() {
    let mut fixture = Fixture::new().await;
    let stored = ["a/keep.log", "a/build", "a/top", "a/file"];
    let excluded = ["x.log", "a/b/y.log", "build/out", "top", "a/secret"];
    for path in stored.iter().chain(&excluded) {
        fixture.write(path, "old");
    }
    let root = excluding(&fixture, &["*.log", "!keep.log", "build/", "/top", "a/secret"]);
    let id = fixture.commit_roots(&root, &CaptureOptions::default()).await;
    let copy = fixture.temp.join("copy");
    fixture.restore(&id, &roots(&copy)).await.unwrap();
    for path in stored.iter().chain(&excluded).chain(&["new/z.log", "new/extra"]) {
        fixture.write(path, "new");
    }
    chmod(&fixture.work.join("a"), 0);
    chmod(&fixture.work.join("new"), 0o500);
    fixture.restore(&id, &root).await.unwrap();

    let read = |path: &str| fs::read_to_string(fixture.work.join(path)).unwrap();
    assert!(stored.iter().all(|path| read(path) == "old" && copy.join(path).exists()));
    assert!(excluded.iter().all(|path| read(path) == "new" && !copy.join(path).exists()));
    assert!(read("new/z.log") == "new" && !fixture.work.join("new/extra").exists());
    assert_eq!(fixture.work.join("new").metadata().unwrap().mode() & 0o777, 0o500);
}

#[tokio::test]
async fn an_excluded_path_in_the_way_refuses_the_restore() {
    let mut fixture = Fixture::new().await;
    let file = fixture.write("entry", "a file");
    let id = fixture.commit().await;
    fs::remove_file(file).unwrap();
    fixture.write("entry/x.log", "in no checkpoint");
    let before = snapshot(&fixture.work);
    let error = fixture.restore(&id, &excluding(&fixture, &["*.log"])).await.unwrap_err();
    assert_eq!((error.code(), snapshot(&fixture.work)), (ErrorCode::WorkspaceConflict, before));
}

#[tokio::test]
async fn what_a_crashed_restore_left_is_ignored_and_then_removed() {
    let mut fixture = Fixture::new().await;
    fixture.write(".agentd-restore-5f0c91d7/new/file", "half written");
    assert!(is_empty_directory(&fixture.work).unwrap());
    fixture.write("file", "bytes");
    assert!(!is_empty_directory(&fixture.work).unwrap());
    let id = fixture.commit().await;
    assert_eq!(fixture.history.find(&id).unwrap().files, 1);
    fixture.restore(&id, &roots(&fixture.work)).await.unwrap();
    assert_eq!(fixture.work.read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn bad_arguments_are_refused() {
    let mut fixture = Fixture::new().await;
    let id = fixture.commit().await;
    let missing = fixture.temp.join("missing/too");
    assert!(is_empty_directory(&missing).unwrap() && remove_tree(&missing).is_ok());
    let unknown = fixture.restore(&"0123456789ab".parse().unwrap(), &roots(&missing)).await;
    assert!(matches!(unknown, Err(Error::NoSuchCheckpoint { .. })));
    let unnamed = fixture.restore(&id, &[Root::new("other", &missing)]).await;
    assert!(matches!(unnamed, Err(Error::Invalid { .. })));
    assert!(
        ["[", "", "/"]
            .iter()
            .all(|glob| Root::new("work", "").exclude(&[glob.to_string()]).is_err())
    );

    let mut transaction = Transaction::begin(&fixture.history);
    let failed =
        transaction.capture(&roots(&missing), &fixture.cache, &CaptureOptions::default()).await;
    assert!(matches!(failed, Err(Error::Local { .. })));
    assert!(matches!(transaction.prepare(1).await, Err(Error::Aborted)));
}
