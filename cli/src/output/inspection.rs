//! What a session is doing and why it is not asleep, as text and as JSON.

use std::{collections::HashMap, time::SystemTime};

use agentd_client::v1::{
    Approval, Checkpoint, InspectSessionResponse, QueuedMessage, Session, SessionProcess, State,
};
use prost_types::Timestamp;
use serde_json::{Value, json};

use super::{
    checkpoint, confinement, session,
    text::{clip, table},
    value::{
        duration, failure_json, milliseconds, name, present, rfc3339, size, span, system_time,
    },
};
use crate::CliError;

/// How much of an approval, a message or a command line the text shows.
const MAX_SHOWN_CHARS: usize = 200;
/// Deeper processes are indented no further.
const MAX_DEPTH: usize = 16;

pub fn json(found: &InspectSessionResponse, session: &Session) -> Value {
    let process = |it: &SessionProcess| {
        json!({
            "pid": it.pid,
            "parentPid": it.parent_pid,
            "command": it.command,
            "cpuMs": milliseconds(it.cpu_time),
            "residentBytes": it.resident_bytes,
            "startedAt": rfc3339(it.started_at),
        })
    };
    let message = |it: &QueuedMessage| json!({ "messageId": it.message_id, "text": it.text, "bytes": it.bytes });
    let mut value = session::json(session);
    value["awakeFor"] = json!(present(&found.awake_for));
    value["sleepsAt"] = json!(rfc3339(found.sleeps_at));
    value["unsavedSince"] = json!(rfc3339(found.unsaved_since));
    value["processes"] = found.processes.iter().map(process).collect();
    value["omittedProcesses"] = json!(found.omitted_processes);
    value["queuedMessages"] = found.queued_messages.iter().map(message).collect();
    value["lastCheckpoint"] = json!(found.last_checkpoint.as_ref().map(checkpoint::kept_json));
    value["sampledAt"] = json!(rfc3339(found.sampled_at));
    value["incomplete"] = json!(found.incomplete.as_ref().map(failure_json));
    value
}

/// Times are told by the daemon's clock, which made them.
pub fn text(found: &InspectSessionResponse, session: &Session) -> String {
    let now = system_time(found.sampled_at).unwrap_or_else(SystemTime::now);
    let mut sections = vec![facts(found, session, now)];
    if !found.processes.is_empty() {
        sections.push(processes(found, now));
    }
    let report = session.confinement.as_ref().filter(|report| !report.guarantees.is_empty());
    sections.extend(report.map(confinement::guarantees));
    sections.join("\n\n")
}

fn facts(found: &InspectSessionResponse, session: &Session, now: SystemTime) -> String {
    let since = |time| Some(span(now.duration_since(system_time(time)?).unwrap_or_default()));
    let when = |time: Option<Timestamp>| {
        let time = system_time(time)?;
        let exact = humantime::format_rfc3339_seconds(time);
        Some(match now.duration_since(time) {
            Ok(past) => format!("{} ago ({exact})", span(past)),
            Err(ahead) => format!("in {} ({exact})", span(ahead.duration())),
        })
    };
    let saved = |it: &Checkpoint| {
        let when = when(it.created_at).unwrap_or_default();
        format!("{}, {when}, {} files, {} {}", it.id, it.files, size(it.bytes), it.label)
    };
    let state = name(session.state().as_str_name());
    let held = since(session.state_since).map(|held| format!(" for {held}")).unwrap_or_default();
    let failure = |it: &Option<_>| {
        it.clone().map(|it: agentd_client::v1::Failure| CliError::from(it).to_string())
    };
    let unless = match session.speaks_protocol {
        true => "",
        false => ", unless it has input, output, CPU use or a foreground child",
    };
    let fields = [
        ("Session", Some(session.r#ref.clone())),
        ("State", Some(state + &held)),
        ("Kept awake", present(&found.awake_for).map(String::from).or_else(|| unknown(session))),
        ("Sleeps", when(found.sleeps_at).map(|when| when + unless)),
        ("Mode", Some(name(session.mode().as_str_name()))),
        ("Agent", Some(session.agent.clone())),
        ("User", present(&session.user).map(String::from)),
        ("Workspace", Some(String::from_utf8_lossy(&session.workspace).into_owned())),
        ("Sandbox", session.sandbox.as_ref().map(|it| format!("{}, {}", it.provider, it.preset))),
        ("Owner", present(&session.owner).map(String::from)),
        ("Created", when(session.created_at)),
        ("Last activity", when(session.last_activity_at)),
        ("PID", session.pid.map(|pid| pid.to_string())),
        ("Exit code", session.exit_code.map(|code| code.to_string())),
        ("Last checkpoint", found.last_checkpoint.as_ref().map(saved)),
        ("Unsaved since", when(found.unsaved_since)),
        ("Last failure", failure(&session.last_failure)),
        ("Not readable", failure(&found.incomplete)),
        ("Confinement", session.confinement.as_ref().map(confinement::tier)),
        ("Pending messages", Some(session.pending_messages.to_string())),
    ];
    let known = fields.into_iter().filter_map(|(label, value)| Some((label, value?)));
    let messages =
        found.queued_messages.iter().map(|QueuedMessage { message_id, text, .. }| {
            ("Message", format!("{message_id}: {}", clip(text, MAX_SHOWN_CHARS)))
        });
    // Whoever approves from here must see all of what is asked.
    let approvals = (session.approvals.iter())
        .map(|Approval { id, title, detail }| ("Open approval", format!("{id}: {title} {detail}")));
    let labels = session::labels(session).map(|label| ("Label", label));
    let rows = known.chain(messages).chain(approvals).chain(labels);
    table(rows.map(|(label, value)| [label.to_owned(), value]))
}

/// Says whom to ask, if the session runs under another daemon.
fn unknown(session: &Session) -> Option<String> {
    let runs = matches!(session.state(), State::Busy | State::Waiting | State::Idle);
    let owner = present(&session.owner).filter(|_| runs && session.pid.is_none())?;
    Some(format!("only its owner knows: use --addr {owner}"))
}

/// Each process stands under its parent. The share of a core is the mean over its life.
fn processes(found: &InspectSessionResponse, now: SystemTime) -> String {
    let mut paths: HashMap<u32, Vec<u32>> = HashMap::new();
    for process in &found.processes {
        let mut path = paths.get(&process.parent_pid).cloned().unwrap_or_default();
        path.push(process.pid);
        paths.insert(process.pid, path);
    }
    let mut ordered: Vec<_> = found.processes.iter().map(|it| (&paths[&it.pid], it)).collect();
    ordered.sort_by_key(|(path, _)| *path);
    let rows = ordered.into_iter().map(|(path, process)| {
        let age = system_time(process.started_at).and_then(|it| now.duration_since(it).ok());
        let (age, cpu) = (age.unwrap_or_default(), duration(process.cpu_time));
        let indent = "  ".repeat(MAX_DEPTH.min(path.len() - 1));
        [
            process.pid.to_string(),
            span(age),
            span(cpu),
            format!("{:.0}%", 100.0 * cpu.as_secs_f64() / age.as_secs_f64().max(1.0)),
            size(process.resident_bytes),
            indent + &clip(&process.command, MAX_SHOWN_CHARS),
        ]
    });
    let header = ["PID", "AGE", "CPU TIME", "MEAN CPU", "MEMORY", "COMMAND"].map(String::from);
    let tree = table([header].into_iter().chain(rows));
    match found.omitted_processes {
        0 => tree,
        more => format!("{tree}\nand {more} more"),
    }
}
