//! Sessions as text and as JSON.

use std::time::SystemTime;

use agentd_client::v1::{Approval, Session};
use serde_json::{Value, json};

use super::{
    confinement,
    text::{one_line, table},
    value::{failure_json, name, present, rfc3339, system_time},
};
use crate::Refusal;

pub fn json(session: &Session) -> Value {
    json!({
        "ref": session.r#ref,
        "state": name(session.state().as_str_name()),
        "mode": name(session.mode().as_str_name()),
        "agent": session.agent,
        "user": present(&session.user),
        "workspace": present(&String::from_utf8_lossy(&session.workspace)),
        "owner": present(&session.owner),
        "pendingMessages": session.pending_messages,
        "approvals": session.approvals.iter().map(approval_json).collect::<Value>(),
        "createdAt": rfc3339(session.created_at),
        "lastActivityAt": rfc3339(session.last_activity_at),
        "pid": session.pid,
        "exitCode": session.exit_code,
        "confinement": session.confinement.as_ref().map(confinement::json),
        "lastFailure": session.last_failure.as_ref().map(failure_json),
    })
}

pub fn approval_json(approval: &Approval) -> Value {
    json!({ "id": approval.id, "title": approval.title, "detail": approval.detail })
}

/// One row for each session.
pub fn list(sessions: &[Session], now: SystemTime) -> String {
    let header = ["REF", "STATE", "MODE", "AGENT", "PENDING", "ACTIVE", "WORKSPACE"];
    let rows = sessions.iter().map(|session| {
        let active = system_time(session.last_activity_at.or(session.created_at));
        [
            session.r#ref.clone(),
            name(session.state().as_str_name()),
            name(session.mode().as_str_name()),
            session.agent.clone(),
            session.pending_messages.to_string(),
            active.map_or_else(|| "-".to_owned(), |time| ago(time, now)),
            String::from_utf8_lossy(&session.workspace).into_owned(),
        ]
    });
    table([header.map(String::from)].into_iter().chain(rows))
}

fn ago(time: SystemTime, now: SystemTime) -> String {
    match now.duration_since(time).unwrap_or_default().as_secs() {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..86400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86400),
    }
}

/// Where a session is and what it is doing, on one line.
pub fn summary(session: &Session) -> String {
    let state = name(session.state().as_str_name());
    let workspace = String::from_utf8_lossy(&session.workspace);
    one_line(&format!("{} is {state} in {workspace}", session.r#ref))
}

/// All that is known of one session.
pub fn details(session: &Session) -> String {
    let report = session.confinement.as_ref();
    let fields = [
        ("Session", Some(session.r#ref.clone())),
        ("State", Some(name(session.state().as_str_name()))),
        ("Mode", Some(name(session.mode().as_str_name()))),
        ("Agent", Some(session.agent.clone())),
        ("User", present(&session.user).map(String::from)),
        ("Workspace", Some(String::from_utf8_lossy(&session.workspace).into_owned())),
        ("Owner", present(&session.owner).map(String::from)),
        ("Pending messages", Some(session.pending_messages.to_string())),
        ("Created", rfc3339(session.created_at)),
        ("Last activity", rfc3339(session.last_activity_at)),
        ("PID", session.pid.map(|pid| pid.to_string())),
        ("Exit code", session.exit_code.map(|code| code.to_string())),
        ("Last failure", session.last_failure.clone().map(|it| Refusal::from(it).to_string())),
        ("Confinement", report.map(confinement::tier)),
    ];
    let known = fields.into_iter().filter_map(|(label, value)| Some([label.to_owned(), value?]));
    let approvals = session.approvals.iter().map(|Approval { id, title, detail }| {
        ["Open approval".to_owned(), format!("{id}: {title} {detail}")]
    });
    let mut text = table(known.chain(approvals));
    if let Some(report) = report.filter(|report| !report.guarantees.is_empty()) {
        text.push('\n');
        text += &confinement::guarantees(report);
    }
    text
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use agentd_client::v1::{Mode, State};

    use super::*;

    fn asleep() -> Session {
        Session {
            r#ref: "hs1_a".into(),
            state: State::Hibernated.into(),
            mode: Mode::Rpc.into(),
            workspace: "/w\x1b[2J".into(),
            created_at: Some(UNIX_EPOCH.into()),
            ..Default::default()
        }
    }

    #[test]
    fn json_has_names_times_and_nulls() {
        let value = json(&asleep());
        assert_eq!((&value["state"], &value["mode"]), (&json!("hibernated"), &json!("rpc")));
        assert_eq!(value["createdAt"], "1970-01-01T00:00:00.000Z");
        for absent in ["owner", "pid", "exitCode", "confinement", "lastFailure"] {
            assert_eq!(value.get(absent), Some(&Value::Null), "{absent}");
        }
    }

    #[test]
    fn text_cannot_steer_the_terminal() {
        let listed = list(&[asleep()], UNIX_EPOCH + Duration::from_secs(150));
        assert!(listed.ends_with(r"2m ago  /w\u{1b}[2J"), "{listed}");
        assert!(details(&asleep()).contains(r"/w\u{1b}[2J"));
    }
}
