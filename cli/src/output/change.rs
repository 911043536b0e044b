//! A path that differs between two checkpoints, as text and as JSON.

use agentd_client::v1::Change;
use serde_json::{Value, json};

use super::{name, text::one_line, value::with_bytes};

pub fn json(change: &Change) -> Value {
    let value = json!({ "kind": kind(change), "directory": change.directory, "size": change.size });
    with_bytes(value, "path", &change.path)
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
