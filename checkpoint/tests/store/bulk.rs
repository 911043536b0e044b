//! Restores in two stages: first what a program starts with, and then the bulk.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use agentd_checkpoint::{Bulk, CheckpointId, Result, Root};

use crate::fixture::Fixture;
use crate::snapshot::snapshot;

async fn project() -> Fixture {
    let fixture = Fixture::new().await;
    fixture.write(".git/HEAD", "");
    fixture.write(".gitignore", "\u{feff}target/\r\n\r\nnode_modules\r\n");
    fixture.write("vendored/.gitignore", "!node_modules\n");
    for path in ["src/main", "target/debug/app", "web/node_modules/a/b", "vendored/node_modules/c"]
    {
        fixture.write(path, path);
    }
    fixture
}

/// Restores all but the bulk, and returns where.
async fn restore_first(fixture: &Fixture, id: &CheckpointId, bulk: &Bulk) -> PathBuf {
    let copy = fixture.temp.join("copy");
    fixture.restore(id, &[Root::new("work", &copy).without(bulk)]).await.unwrap();
    copy
}

async fn restore_rest(fixture: &Fixture, id: &CheckpointId, bulk: Bulk, copy: &Path) -> Result<()> {
    let staging = fixture.temp.join("staging");
    let root = Root::new("work", copy);
    fixture.history.restore_bulk(id, root, bulk, staging, fixture.cache.clone(), || false).await
}

#[tokio::test]
async fn what_git_ignores_comes_last_and_the_tree_is_then_whole() {
    let mut fixture = project().await;
    fs::hard_link(fixture.work.join("target/debug/app"), fixture.work.join("target/app")).unwrap();
    let id = fixture.commit().await;
    let bulk = fixture.history.find_bulk(&id, "work", &[]).await.unwrap();

    let copy = restore_first(&fixture, &id, &bulk).await;
    let paths = ["src/main", "vendored/node_modules/c", "target", "web/node_modules"];
    assert_eq!(paths.map(|path| copy.join(path).exists()), [true, true, false, false]);
    restore_rest(&fixture, &id, bulk, &copy).await.unwrap();
    assert_eq!(snapshot(&copy), snapshot(&fixture.work));
}

#[tokio::test]
async fn a_directory_that_shares_a_file_with_the_rest_comes_first() {
    let mut fixture = project().await;
    fs::hard_link(fixture.work.join("target/debug/app"), fixture.work.join("app")).unwrap();
    let id = fixture.commit().await;
    let bulk = fixture.history.find_bulk(&id, "work", &[]).await.unwrap();
    assert!(!bulk.covers("target".as_ref()) && bulk.covers("web/node_modules/a".as_ref()));
}

#[tokio::test]
async fn outside_a_repository_only_well_known_directories_are_bulk() {
    let mut fixture = Fixture::new().await;
    let paths = ["a/node_modules/b", "env/pyvenv.cfg", "target/CACHEDIR.TAG", "build/file"];
    for path in paths {
        fixture.write(path, "");
    }
    let id = fixture.commit().await;
    let bulk = fixture.history.find_bulk(&id, "work", &[]).await.unwrap();
    assert_eq!(paths.map(|path| bulk.covers(path.as_ref())), [true, true, true, false]);
}

#[tokio::test]
async fn the_bulk_follows_no_link_that_was_put_in_its_way() {
    let mut fixture = project().await;
    let id = fixture.commit().await;
    let bulk = fixture.history.find_bulk(&id, "work", &[]).await.unwrap();
    let copy = restore_first(&fixture, &id, &bulk).await;
    let canary = fixture.temp.join("canary");
    fs::create_dir(&canary).unwrap();
    fs::remove_dir(copy.join("web")).unwrap();
    symlink(&canary, copy.join("web")).unwrap();

    let error = restore_rest(&fixture, &id, bulk, &copy).await.unwrap_err();
    assert!(error.to_string().contains("web/node_modules"), "{error}");
    assert_eq!(canary.read_dir().unwrap().count(), 0);
    // The link itself would have led there.
    fs::create_dir(copy.join("web/node_modules")).unwrap();
    assert_eq!(canary.read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_needed_directory_comes_first_although_git_ignores_it() {
    let mut fixture = project().await;
    fixture.write(".gitignore", ".agent/\n.other/\n");
    let paths = [".agent/hooks/guard", "web/.agent/settings", ".other/file"];
    for path in paths {
        fixture.write(path, "");
    }
    let id = fixture.commit().await;
    let bulk = fixture.history.find_bulk(&id, "work", &[".agent"]).await.unwrap();
    assert_eq!(paths.map(|path| bulk.covers(path.as_ref())), [false, false, true]);
}
