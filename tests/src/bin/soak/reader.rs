//! A client that follows a session's events. It is stalled and killed, and comes back by cursor.

use std::sync::atomic::{AtomicBool, Ordering};

use agentd_tests::{Output, Signal};
use serde_json::{Value, json};

use crate::caller::{CALL_LIMIT, Caller, finish};
use crate::history::{now, sha256};
use crate::rig::{Rig, Session, millis, within};

/// Goes on until `is_calm`, and returns its cursor.
pub fn follow(rig: &Rig, session: &Session, is_calm: &AtomicBool) -> u64 {
    let (mut rng, mut cursor) = (rig.rng("reader", session.number), 0);
    let is_calm = || is_calm.load(Ordering::Relaxed);
    while !is_calm() && !within(millis(1000), || session.exists.load(Ordering::Relaxed)) {}
    while !is_calm() {
        let caller = Caller::new(rig, session, rng.below(2) as usize);
        let attach = caller.command(&format!("attach --events --from {}", cursor + 1)).spawn();
        let is_over = || is_calm() || attach.has_exited();
        within(millis(rng.below(6000)), is_over);
        if (rng.below(3) == 0 || cursor == 0) && !is_over() {
            let began = now();
            attach.signal(Signal::SIGSTOP);
            within(millis(rng.below(8000)), is_calm);
            attach.signal(Signal::SIGCONT);
            rig.fault("stall-reader", &session.reference, began);
        }
        within(millis(rng.below(6000)), is_over);
        let (began, output) = (now(), finish(attach, millis(0)));
        if output.code().is_none() {
            rig.fault("kill-reader", &session.reference, began);
        }
        cursor = record_read(&caller, &output).unwrap_or(cursor);
        within(millis(200 + rng.below(rig.options.sessions * 300)), is_calm);
    }
    cursor
}

/// Reads from `cursor` to the present.
pub fn catch_up(caller: &mut Caller, mut cursor: u64) -> Option<()> {
    caller.insist("catch up", |caller| {
        let words = format!("attach --events --no-follow --from {}", cursor + 1);
        let output = finish(caller.command(&words).spawn(), CALL_LIMIT);
        cursor = record_read(caller, &output).unwrap_or(cursor);
        output.is_success().then_some(())
    })
}

/// Records the whole log, as a newcomer gets it.
pub fn read_all(caller: &mut Caller) -> Option<()> {
    caller.insist("read the log", |caller| {
        let output = finish(caller.command("attach --events --no-follow").spawn(), CALL_LIMIT);
        let log = json!({"session": caller.session.reference, "events": events(&output)});
        output.is_success().then(|| caller.rig.history.record("log", log))
    })
}

/// Records an outline of each event, and returns the last one's number.
fn record_read(caller: &Caller, output: &Output) -> Option<u64> {
    let mut events = events(output);
    for event in events.iter_mut().filter_map(Value::as_object_mut) {
        event.retain(|name, _| ["seq", "type", "after", "lastSaved", "digest"].contains(&&**name));
    }
    let read = json!({
        "session": caller.session.reference,
        "daemon": caller.sandbox().name,
        "events": events,
        "stderr": String::from_utf8_lossy(&output.stderr),
    });
    caller.rig.history.record("read", read);
    events.last()?["seq"].as_u64()
}

/// The whole lines, each with a digest of itself.
fn events(output: &Output) -> Vec<Value> {
    let lines = output.stdout.split_inclusive(|&byte| byte == b'\n');
    let parse = |line| {
        let mut event: Value = serde_json::from_slice(line).expect("each line is an event");
        event["digest"] = json!(sha256(line)[..12]);
        event
    };
    lines.filter(|line| line.ends_with(b"\n")).map(parse).collect()
}
