//! Drives sessions on two daemons through faults, and records what it sees. `tests/checker` judges
//! that history. `scripts/soak` runs this in namespaces of its own; see `docs/internals/soak.md`.

#![forbid(unsafe_code)]

mod audit;
mod client;
mod context;
mod faults;
mod history;
mod inventory;
mod options;
mod reader;
mod sabotage;
mod sandbox;
mod secret_scanner;
mod stalled_run;
mod store;
mod wait;
mod workload;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::{fs, process};

use agentd_tests::Signal;
use clap::Parser;
use serde_json::json;

use self::context::Context;
use self::options::Options;

fn main() {
    let options = Options::parse();
    // The soak treats every process that it can see as its own, so it must have a PID namespace to
    // itself.
    let init = fs::read_to_string("/proc/1/cmdline").unwrap_or_default();
    if !init.contains("soak-init") {
        eprintln!("soak: this is not the soak's own PID namespace: run scripts/soak");
        process::exit(1);
    }
    let context = &Context::new(options);
    let descriptors = inventory::take(context, "uncreated", &[]);
    context.try_the_canary_unconfined();
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| inventory::sample_until(context, is_over));
        let sessions = scope.spawn(|| run_sessions(context)).join();
        is_over.store(true, Ordering::Relaxed);
        sessions.expect("the sessions' threads end");
    });
    tear_down(context, &descriptors);
}

/// Runs the sessions until the faults are over. It leaves them asleep, with all their events read.
fn run_sessions(context: &Context) {
    let faults_ended = &AtomicBool::new(false);
    let mut cursors = Vec::new();
    thread::scope(|scope| {
        let mut readers = Vec::new();
        for session in &context.sessions {
            scope.spawn(move || workload::run(context, session, faults_ended));
            readers.push(scope.spawn(move || reader::follow(context, session, faults_ended)));
        }
        let faults = scope.spawn(|| faults::inject_all(context)).join();
        faults_ended.store(true, Ordering::Relaxed);
        faults.expect("the faults' threads end");
        cursors.extend(readers.into_iter().flat_map(ScopedJoinHandle::join));
    });
    for &sabotage in &context.options.sabotage {
        sabotage::apply(context, sabotage);
    }
    thread::scope(|scope| {
        for (session, cursor) in context.sessions.iter().zip(cursors) {
            scope.spawn(move || audit::record_final_state(context, session, cursor));
        }
    });
}

fn tear_down(context: &Context, descriptors: &[usize]) {
    inventory::take(context, "asleep", descriptors);
    thread::scope(|scope| {
        for session in &context.sessions {
            scope.spawn(move || workload::destroy(context, session));
        }
    });
    inventory::take(context, "destroyed", descriptors);
    for sandbox in &context.sandboxes {
        sandbox.end(Signal::SIGTERM);
    }
    audit::record_logs_and_secrets(context);
    context.history.record("end", json!({}));
}
