//! Names the metrics, and writes them in the OpenMetrics text format.

use std::time::SystemTime;

use agentd_types::State;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
        info::Info,
    },
    registry::Registry,
};

use super::{Labels, METRICS, Metrics};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The states that are reported even at zero. In the others a daemon lets go of a session, so a
/// zero would say nothing about how many there are.
const AWAKE: [State; 6] =
    [State::Starting, State::Busy, State::Waiting, State::Idle, State::Hibernating, State::Waking];

/// A session that this daemon holds.
pub struct Held {
    pub state: State,
    pub unsaved_since: Option<SystemTime>,
}

/// The gauges are worked out here, so nothing has to keep them up to date between scrapes.
pub fn render(held: &[Held]) -> String {
    let sessions = Family::<Labels<1>, Gauge>::default();
    let counts = AWAKE.map(|state| (state, 0)).into_iter();
    for (state, count) in counts.chain(held.iter().map(|session| (session.state, 1))) {
        sessions.get_or_create(&[("state", state.to_string())]).inc_by(count);
    }
    let oldest = held.iter().filter_map(|session| session.unsaved_since).min();
    let age = oldest.and_then(|since| since.elapsed().ok()).unwrap_or_default();

    let Metrics { turns, checkpoints, frozen, wakes, uploaded, output, tool_calls, failures, rpcs } =
        &*METRICS;
    let mut all = Registry::with_prefix("agentd");
    all.register("build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    all.register("sessions", "Sessions that this daemon holds", sessions);
    all.register(
        "oldest_unsaved_change_age_seconds",
        "For how long a session has had work that no checkpoint holds",
        ConstGauge::new(age.as_secs_f64()),
    );
    all.register("turn_duration_seconds", "How long turns took", turns.clone());
    all.register("checkpoint_duration_seconds", "How long checkpoints took", checkpoints.clone());
    all.register("frozen_duration_seconds", "How long checkpoints paused sessions", frozen.clone());
    all.register("wake_duration_seconds", "How long wakes took", wakes.clone());
    all.register("uploaded_bytes", "What commits wrote to the store", uploaded.clone());
    all.register("output_bytes", "What agents and commands printed", output.clone());
    all.register("tool_calls", "Tools that agents called", tool_calls.clone());
    all.register("failures", "Failures of the work on sessions", failures.clone());
    all.register("rpcs", "Calls that have ended", rpcs.clone());

    let mut text = String::new();
    // Writing to a string cannot fail.
    encode(&mut text, &all).ok();
    text
}
