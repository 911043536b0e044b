//! The JSON form of the error that `agentd` or `sandbox-exec` prints when it fails.

use serde_json::{Value, json};

/// Builds the object from a stable code, what failed, what to do about it, and any further notes.
pub fn error_json(code: &str, message: &str, fix: &str, notes: &[String]) -> Value {
    json!({
        "success": false,
        "code": code,
        "error": message,
        "suggestedAction": fix,
        "_agentGuidance": { "fix": [fix], "notes": notes, "escalate": false },
    })
}
