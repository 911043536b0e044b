//! A checkpoint as text and as JSON.

use agentd_client::v1::{Checkpoint, ListCheckpointsResponse};
use serde_json::{Value, json};

use super::{
    text::{one_line, table},
    value::{milliseconds, present, rfc3339, size},
};

pub fn json(checkpoint: &Checkpoint) -> Value {
    let skipped = checkpoint.skipped.iter().map(|path| String::from_utf8_lossy(path));
    let mut value = kept_json(checkpoint);
    value["uploadedBytes"] = json!(checkpoint.uploaded_bytes);
    value["durationMs"] = json!(milliseconds(checkpoint.duration));
    value["frozenMs"] = json!(milliseconds(checkpoint.frozen));
    value["skipped"] = skipped.collect();
    value
}

pub fn text(checkpoint: &Checkpoint) -> String {
    let mut text = format!(
        "{}  {} files, {}; stored {} in {} ms, frozen for {} ms",
        one_line(&checkpoint.id),
        checkpoint.files,
        size(checkpoint.bytes),
        size(checkpoint.uploaded_bytes),
        milliseconds(checkpoint.duration),
        milliseconds(checkpoint.frozen),
    );
    for path in &checkpoint.skipped {
        text += &format!("\nskipped {}", one_line(&String::from_utf8_lossy(path)));
    }
    text
}

/// What only the taking of a checkpoint knows, such as its duration, is left out.
pub fn kept_json(checkpoint: &Checkpoint) -> Value {
    json!({
        "id": checkpoint.id,
        "createdAt": rfc3339(checkpoint.created_at),
        "label": present(&checkpoint.label),
        "files": checkpoint.files,
        "bytes": checkpoint.bytes,
    })
}

pub fn list_json(list: &ListCheckpointsResponse) -> Value {
    let entry = |checkpoint: &Checkpoint| {
        let mut entry = kept_json(checkpoint);
        entry["base"] = json!(checkpoint.id == list.base);
        entry
    };
    list.checkpoints.iter().map(entry).collect()
}

pub fn list(list: &ListCheckpointsResponse) -> String {
    let row = |checkpoint: &Checkpoint| {
        [
            checkpoint.id.clone(),
            rfc3339(checkpoint.created_at).unwrap_or_default(),
            checkpoint.files.to_string(),
            size(checkpoint.bytes),
            if checkpoint.id == list.base { "*" } else { "" }.to_owned(),
            checkpoint.label.clone(),
        ]
    };
    let heading = ["ID", "CREATED", "FILES", "SIZE", "BASE", "LABEL"].map(String::from);
    table([heading].into_iter().chain(list.checkpoints.iter().map(row)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_skipped_is_always_shown() {
        let checkpoint = Checkpoint {
            id: "c1".into(),
            files: 2,
            bytes: 1536,
            duration: Some(prost_types::Duration { seconds: 1, nanos: 5_000_000 }),
            skipped: vec!["a\n.sock".into()],
            ..Default::default()
        };
        assert_eq!(
            text(&checkpoint),
            "c1  2 files, 1.5 KiB; stored 0 B in 1005 ms, frozen for 0 ms\nskipped a\\n.sock"
        );
        assert_eq!(json(&checkpoint)["skipped"], json!(["a\n.sock"]));
    }
}
