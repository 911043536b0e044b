//! What exists: processes, descriptors, files, objects and memory. This `/proc` has only the soak's.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, process, thread};

use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::rig::{Rig, millis, within};

/// How long the last processes and connections get to go. A leak stays however long it is.
const SETTLING: Duration = Duration::from_secs(15);

/// Samples the daemons' memory and everyone's command line until `is_over`.
pub fn watch(rig: &Rig, is_over: &AtomicBool) {
    while !within(millis(1000), || is_over.load(Ordering::Relaxed)) {
        for (name, pid) in rig.sandboxes.iter().filter_map(|it| Some((it.name, it.pid()?.as_raw())))
        {
            // Pages of the binary come and go with the machine's other work.
            if let Some(kib) = status(pid, "RssAnon") {
                rig.history.record("memory", json!({"daemon": name, "pid": pid, "kib": kib}));
            }
        }
        for pid in pids() {
            rig.search.look("command lines", command_line(pid).as_bytes(), "serve");
        }
    }
}

/// Records what there is while no session is awake and no client runs. It gives the daemons time to
/// get back to the numbers of descriptors in `usual`, and returns the numbers that it found.
pub fn take(rig: &Rig, stage: &str, usual: &[usize]) -> Vec<usize> {
    let daemons: Vec<_> = rig.sandboxes.iter().filter_map(|sandbox| sandbox.pid()).collect();
    let counts = || daemons.iter().map(|&pid| descriptors(pid).len()).collect::<Vec<_>>();
    rig.sandboxes.iter().for_each(|sandbox| sandbox.link.hang_up());
    thread::sleep(millis(300));
    within(SETTLING, || {
        strangers(&daemons).is_empty()
            && counts().iter().zip(usual).all(|(now, usual)| now <= usual)
    });
    let sandboxes = rig.sandboxes.iter().map(|sandbox| {
        let open = sandbox.pid().map(descriptors);
        json!({"daemon": sandbox.name, "descriptors": open, "paths": paths(&sandbox.state)})
    });
    // MinIO keeps each object as a directory with this file in it.
    let stored = paths(&rig.world.minio().bucket_directory());
    let objects: Vec<_> = stored.iter().filter_map(|it| it.strip_suffix("/xl.meta")).collect();
    let census = json!({
        "stage": stage,
        "processes": strangers(&daemons),
        "sandboxes": sandboxes.collect::<Vec<_>>(),
        "temporary": paths(&rig.world.home.with_file_name("tmp")),
        "objects": objects,
    });
    rig.history.record("census", census);
    counts()
}

/// What each of a process's descriptors leads to.
fn descriptors(pid: Pid) -> Vec<String> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let targets = links.filter_map(|link| fs::read_link(link.path()).ok());
    targets.map(|target| target.to_string_lossy().into_owned()).collect()
}

/// Every process, zombies too, but the init, this one, MinIO and the daemons.
fn strangers(daemons: &[Pid]) -> Vec<Value> {
    let own = i64::from(process::id());
    let is_ours = |pid: i32| {
        let is_minio =
            status(pid, "PPid") == Some(own) && command_line(pid).contains("minio server");
        pid == 1 || i64::from(pid) == own || is_minio || daemons.contains(&Pid::from_raw(pid))
    };
    let describe =
        |pid| json!({"pid": pid, "parent": status(pid, "PPid"), "command": command_line(pid)});
    pids().filter(|&pid| !is_ours(pid)).map(describe).collect()
}

fn pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").expect("list /proc").flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn command_line(pid: i32) -> String {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace('\0', " ")
}

fn status(pid: i32, field: &str) -> Option<i64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

/// Every path below `root`, relative to it.
pub fn paths(root: &Path) -> Vec<String> {
    let (mut found, mut directories) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(root.join(&directory)).into_iter().flatten().flatten() {
            let path = directory.join(entry.file_name());
            found.push(path.to_string_lossy().into_owned());
            directories.extend(entry.file_type().is_ok_and(|it| it.is_dir()).then_some(path));
        }
    }
    found
}
