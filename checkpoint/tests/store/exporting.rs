//! GNU tar turns an export into the tree that was captured.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use agentd_checkpoint::{CheckpointId, History};
use rustix::fs::{CWD, FileType, Mode, XattrFlags};
use tokio::sync::mpsc;

use crate::fixture::{Fixture, chmod, noise};
use crate::snapshot::snapshot;

pub async fn export(history: &History, id: &CheckpointId) -> Vec<u8> {
    let (sender, mut pieces) = mpsc::channel::<bytes::Bytes>(1);
    let mut tar = Vec::new();
    let receive = async {
        while let Some(piece) = pieces.recv().await {
            assert!(piece.len() <= 1 << 20);
            tar.extend_from_slice(&piece);
        }
    };
    tokio::join!(history.export(id, "work", sender), receive).0.unwrap();
    tar
}

fn extract(f: &Fixture, tar: &[u8], locale: &str) -> PathBuf {
    let (archive, out) = (f.base.join("export.tar"), f.base.join(locale));
    fs::write(&archive, tar).unwrap();
    fs::create_dir(&out).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--xattrs", "--warning=no-timestamp", "-xpf"]).arg(archive).arg("-C").arg(&out);
    let output = tar.env("LC_ALL", locale).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    out
}

#[tokio::test]
async fn gnu_tar_extracts_the_same_tree() {
    let mut f = Fixture::new().await;
    let long = format!("{0}/{0}/{0}", "n".repeat(250));
    let file = f.write(&long, noise(1, 700_001));
    fs::hard_link(&file, f.work.join("z-link")).unwrap();
    symlink(&long, f.work.join("long-symlink")).unwrap();
    symlink("/nowhere", f.work.join("dangling")).unwrap();
    for name in [&b"new\nline = \xff\xfe"[..], "é-日本".as_bytes(), b"-rf", &[0xe9; 200]] {
        f.write(OsStr::from_bytes(name), name);
    }
    // Their records cross the lengths at which a record's own length gains a digit.
    let tagged = f.write("tagged", "");
    for length in 70..85 {
        let name = format!("user.{length}");
        rustix::fs::setxattr(&tagged, name, &vec![b'v'; length], XattrFlags::empty()).unwrap();
    }
    for path in [&file, &f.work] {
        rustix::fs::setxattr(path, "user.a=%3D", b"\0\n\xff", XattrFlags::empty()).unwrap();
    }
    let old = File::create(f.work.join("old")).unwrap();
    old.set_modified(SystemTime::UNIX_EPOCH - Duration::new(1, 250)).unwrap();
    rustix::fs::mknodat(CWD, f.work.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    fs::create_dir(f.work.join("empty")).unwrap();
    chmod(f.write("closed/file", noise(2, 512)).parent().unwrap(), 0o555);
    chmod(&f.write("set-id", "#!/bin/sh"), 0o4755);

    let id = f.commit().await;
    let tar = export(&f.history, &id).await;
    for locale in ["C", "C.UTF-8"] {
        let out = extract(&f, &tar, locale);
        assert_eq!(snapshot(&out), snapshot(&f.work));
        assert_ne!(out.join("set-id").metadata().unwrap().uid(), 0);
    }
    let again = f.commit().await;
    assert!(export(&f.reopen().await.unwrap(), &again).await == tar);
}

#[tokio::test]
async fn sparse_files_stay_small() {
    let mut f = Fixture::new().await;
    let sparse = |name: &str, size: u64, offsets: &[u64]| {
        let file = File::create(f.work.join(name)).unwrap();
        file.set_len(size).unwrap();
        offsets.iter().for_each(|offset| file.write_all_at(&noise(3, 5000), *offset).unwrap());
    };
    sparse("all-hole", 3 << 20, &[]);
    sparse("ends-in-a-hole", (9 << 20) + 1, &[0, 1 << 20]);
    sparse(&"ends-in-data".repeat(20), 0, &[70_000, 5_000_001]);
    sparse("huge", 20 << 30, &[10 << 30]);

    let id = f.commit().await;
    let tar = export(&f.history, &id).await;
    assert!(tar.len() < 1 << 20);
    let out = extract(&f, &tar, "C");
    let (huge, mut middle) = (File::open(out.join("huge")).unwrap(), vec![0; 5000]);
    huge.read_exact_at(&mut middle, 10 << 30).unwrap();
    assert_eq!((huge.metadata().unwrap().len(), middle), (20 << 30, noise(3, 5000)));
    let [extracted, original] = [&out, &f.work].map(|top| {
        fs::remove_file(top.join("huge")).unwrap();
        snapshot(top).into_iter().skip(1).collect::<Vec<_>>()
    });
    assert_eq!(extracted, original);
}

#[tokio::test]
async fn a_large_export_is_whole_and_stops_when_nobody_reads() {
    let mut f = Fixture::new().await;
    f.write("large", noise(4, 20 << 20));
    f.commit().await;
    f.write("later", noise(5, 1000));
    let id = f.commit().await;
    let out = extract(&f, &export(&f.history, &id).await, "C");
    assert_eq!(snapshot(&out), snapshot(&f.work));

    let (sender, mut pieces) = mpsc::channel(1);
    let first = async move { pieces.recv().await };
    let (outcome, first) = tokio::join!(f.history.export(&id, "work", sender), first);
    assert!(outcome.is_ok() && first.is_some());
    let unknown = f.history.export(&id, "other", mpsc::channel(1).0).await;
    assert_eq!(unknown.unwrap_err().code(), "INVALID_ARGUMENT");
}
