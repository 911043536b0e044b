//! A path that differs between two checkpoints, as text and as JSON.

use agentd_client::v1::Change;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{name, text::one_line};

pub fn json(change: &Change) -> Value {
    let mut value = json!({
        "path": String::from_utf8_lossy(&change.path),
        "kind": kind(change),
        "directory": change.directory,
        "size": change.size,
    });
    if str::from_utf8(&change.path).is_err() {
        value["pathBase64"] = BASE64_STANDARD.encode(&change.path).into();
    }
    value
}

pub fn text(change: &Change) -> String {
    let path = super::file::escaped(&change.path, one_line);
    format!("{:8}  {path}{}", kind(change), if change.directory { "/" } else { "" })
}

fn kind(change: &Change) -> String {
    name(change.kind().as_str_name().trim_start_matches("CHANGE_"))
}

#[cfg(test)]
mod tests {
    use agentd_client::v1::ChangeKind;

    use super::*;

    #[test]
    fn any_name_is_shown_safely_and_can_be_recovered() {
        let (path, kind) = (b"a\n\x1b\xff"[..].into(), ChangeKind::Added.into());
        let change = Change { path, kind, directory: true, size: 0 };
        assert_eq!(text(&change), r"added     a\n\u{1b}\xff/");
        assert_eq!(json(&change)["pathBase64"], "YQob/w==");
    }
}
