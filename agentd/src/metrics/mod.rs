//! The daemon's metrics. Like the log they belong to the process, so any module can add to them.
//!
//! Every label's value comes from a fixed set, never from a session or a caller.

mod exposition;

use std::{sync::LazyLock, time::Duration};

use agentd_types::ErrorCode;
use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};

pub use self::exposition::{CONTENT_TYPE, Held, render};

/// The upper bounds, in seconds, for work that the daemon does.
const WORK_BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0];
/// The upper bounds, in seconds, for an agent's turn.
const TURN_BUCKETS: [f64; 12] =
    [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0];

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, String); N];

/// What was being done when something failed.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Agent,
    Checkpoint,
    Lease,
    Turn,
    Wake,
}

/// How a turn ended. Unlike a message, which is delivered again, a turn can end in a crash.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum TurnEnd {
    Done,
    Interrupted,
    Failed,
    Crashed,
}

struct Metrics {
    turns: Family<Labels<1>, Histogram>,
    checkpoints: Histogram,
    frozen: Histogram,
    wakes: Histogram,
    uploaded: Counter,
    output: Counter,
    tool_calls: Counter,
    failures: Family<Labels<2>, Counter>,
    rpcs: Family<Labels<2>, Counter>,
}

impl Metrics {
    fn new() -> Self {
        Self {
            turns: Family::new_with_constructor(|| Histogram::new(TURN_BUCKETS)),
            checkpoints: Histogram::new(WORK_BUCKETS),
            frozen: Histogram::new(WORK_BUCKETS),
            wakes: Histogram::new(WORK_BUCKETS),
            uploaded: Counter::default(),
            output: Counter::default(),
            tool_calls: Counter::default(),
            failures: Family::default(),
            rpcs: Family::default(),
        }
    }
}

pub fn turn(end: TurnEnd, lasted: Duration) {
    METRICS.turns.get_or_create(&[("outcome", end.to_string())]).observe(lasted.as_secs_f64());
}

/// `frozen` is zero if no process had to be stopped.
pub fn checkpoint(lasted: Duration, frozen: Duration) {
    METRICS.checkpoints.observe(lasted.as_secs_f64());
    if !frozen.is_zero() {
        METRICS.frozen.observe(frozen.as_secs_f64());
    }
}

pub fn wake(lasted: Duration) {
    METRICS.wakes.observe(lasted.as_secs_f64());
}

pub fn uploaded(bytes: u64) {
    METRICS.uploaded.inc_by(bytes);
}

pub fn output(bytes: usize) {
    METRICS.output.inc_by(bytes as u64);
}

pub fn tool_call() {
    METRICS.tool_calls.inc();
}

pub fn failure(operation: Operation, code: ErrorCode) {
    let labels = [("operation", operation.to_string()), ("code", code.to_string())];
    METRICS.failures.get_or_create(&labels).inc();
}

pub fn rpc(method: &'static str, status: &str) {
    METRICS.rpcs.get_or_create(&[("method", method.into()), ("status", status.into())]).inc();
}
