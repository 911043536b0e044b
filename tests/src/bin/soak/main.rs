//! Drives sessions on two daemons through faults, and writes down what it sees. It judges nothing:
//! `tests/checker` does. `scripts/soak` runs it in namespaces of its own; see `docs/internals/soak.md`.

#![forbid(unsafe_code)]

mod audit;
mod caller;
mod census;
mod faults;
mod history;
mod job;
mod life;
mod reader;
mod rig;
mod sabotage;
mod sandbox;
mod search;
mod store;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::{fs, process};

use agentd_tests::Signal;
use clap::Parser;
use serde_json::json;

use self::rig::Rig;
use self::sabotage::Sabotage;

#[derive(Parser)]
#[command(name = "scripts/soak")]
struct Options {
    /// How long faults go on. A run lasts until each kind has had its turn
    #[arg(long, default_value_t = 1200)]
    seconds: u32,
    /// How many sessions there are. Every fifth is `pi`
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=200))]
    sessions: u32,
    /// Fixes every choice, but not the scheduling
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Where to keep the history and the daemons' logs
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Break these promises on purpose, in place of the faults
    #[arg(long, value_delimiter = ',')]
    sabotage: Vec<Sabotage>,
}

fn main() {
    let options = Options::parse();
    // It takes every process that it can see for its own.
    let init = fs::read_to_string("/proc/1/cmdline").unwrap_or_default();
    if !init.contains("soak-init") {
        eprintln!("soak: this is not the soak's own PID namespace: run scripts/soak");
        process::exit(1);
    }
    let rig = &Rig::new(options);
    let descriptors = census::take(rig, "unborn", &[]);
    rig.try_the_canary_unconfined();
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| census::watch(rig, is_over));
        let lives = scope.spawn(|| live(rig)).join();
        is_over.store(true, Ordering::Relaxed);
        lives.expect("the sessions' threads end");
    });
    take_down(rig, &descriptors);
}

/// Runs the sessions until the faults are over, and leaves them asleep and read to their ends.
fn live(rig: &Rig) {
    let is_calm = &AtomicBool::new(false);
    let mut cursors = Vec::new();
    thread::scope(|scope| {
        let mut readers = Vec::new();
        for session in &rig.sessions {
            scope.spawn(move || life::live(rig, session, is_calm));
            readers.push(scope.spawn(move || reader::follow(rig, session, is_calm)));
        }
        let faults = scope.spawn(|| faults::inflict(rig)).join();
        is_calm.store(true, Ordering::Relaxed);
        faults.expect("the faults' threads end");
        cursors.extend(readers.into_iter().flat_map(ScopedJoinHandle::join));
    });
    for sabotage in &rig.options.sabotage {
        sabotage.commit(rig);
    }
    thread::scope(|scope| {
        for (session, cursor) in rig.sessions.iter().zip(cursors) {
            scope.spawn(move || audit::conclude(rig, session, cursor));
        }
    });
}

fn take_down(rig: &Rig, descriptors: &[usize]) {
    census::take(rig, "asleep", descriptors);
    thread::scope(|scope| {
        for session in &rig.sessions {
            scope.spawn(move || life::destroy(rig, session));
        }
    });
    census::take(rig, "destroyed", descriptors);
    for sandbox in &rig.sandboxes {
        sandbox.end(Signal::SIGTERM);
    }
    search::conclude(rig);
    rig.history.record("end", json!({}));
}
