//! An event as one JSON object.

use agentd_client::v1::{Event, State, event::Kind};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    session::approval_json,
    value::{enum_name, failure_json, non_empty, rfc3339},
};

pub fn json(event: &Event) -> Value {
    let (kind, mut object) = event.kind.as_ref().map_or(("unknown", json!({})), fields);
    object["seq"] = json!(event.seq);
    object["type"] = json!(kind);
    object["time"] = json!(rfc3339(event.time));
    object
}

fn fields(kind: &Kind) -> (&'static str, Value) {
    match kind {
        Kind::Stdout(bytes) => ("stdout", output_json(bytes)),
        Kind::Stderr(bytes) => ("stderr", output_json(bytes)),
        Kind::State(state) => {
            let state = State::try_from(*state).unwrap_or_default();
            ("state", json!({ "state": enum_name(state.as_str_name()) }))
        }
        Kind::Exited(exited) => (
            "exited",
            json!({
                "exitCode": exited.exit_code,
                "signal": (exited.signal != 0).then_some(exited.signal),
                "cause": non_empty(&exited.cause),
                "lastStderr": non_empty(&exited.last_stderr),
            }),
        ),
        Kind::MessageAccepted(message) => {
            ("messageAccepted", json!({ "messageId": message.message_id, "text": message.text }))
        }
        Kind::MessageDelivered(message) => (
            "messageDelivered",
            json!({ "messageId": message.message_id, "delivery": message.delivery }),
        ),
        Kind::MessageRetired(message) => (
            "messageRetired",
            json!({
                "messageId": message.message_id,
                "outcome": enum_name(message.outcome().as_str_name()),
                "answer": message.answer,
                "error": non_empty(&message.error),
            }),
        ),
        Kind::Text(text) => ("text", json!({ "text": text })),
        Kind::ToolCall(call) => {
            ("toolCall", json!({ "name": call.name, "arguments": call.arguments }))
        }
        Kind::Approval(approval) => ("approval", approval_json(approval)),
        Kind::Checkpoint(id) => ("checkpoint", json!({ "id": id })),
        Kind::Error(failure) => ("error", failure_json(failure)),
        Kind::Notice(text) => ("notice", json!({ "text": text })),
        Kind::Recovered(recovered) => ("recovered", json!({ "lastSaved": recovered.last_saved })),
        Kind::HostRefused(refused) => (
            "hostRefused",
            json!({ "host": refused.host, "port": refused.port, "reason": refused.reason }),
        ),
        Kind::Rewind(after) => ("rewind", json!({ "after": after })),
        Kind::Gap(after) => ("gap", json!({ "after": after })),
    }
}

fn output_json(bytes: &[u8]) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) => json!({ "data": text }),
        Err(_) => json!({ "dataBase64": STANDARD.encode(bytes) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_text_where_it_can_be_and_base64_where_not() {
        let stdout = |data: &'static [u8]| {
            json(&Event { seq: 7, time: None, kind: Some(Kind::Stdout(data.into())) })
        };
        assert_eq!(stdout(b"hi"), json!({"seq": 7, "type": "stdout", "time": null, "data": "hi"}));
        assert_eq!(stdout(b"\xff")["dataBase64"], "/w==");
    }

    #[test]
    fn a_kind_from_a_newer_daemon_keeps_its_place() {
        assert_eq!(json(&Event { seq: 7, time: None, kind: None })["type"], "unknown");
    }
}
