//! The questions that an agent asks a person, their answers, and the rules that answer for them.

use serde::{Deserialize, Serialize};

/// The names that agents give their shell tool. A rule for one of them applies to all.
const SHELL_TOOLS: [&str; 4] = ["bash", "execute", "run_shell_command", "shell"];

/// A question that the agent waits on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    /// For a tool call, the tool's name.
    pub title: String,
    pub detail: String,
    /// The call that waits for the answer. It is empty if the agent did not say.
    #[serde(default)]
    pub tool_call_id: String,
    #[serde(default)]
    pub kind: ApprovalKind,
    /// The choices of an [`ApprovalKind::Select`].
    #[serde(default)]
    pub options: Vec<String>,
}

/// What kind of answer an approval needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalKind {
    /// Yes or no.
    #[default]
    Confirm,
    /// One of its options.
    Select,
    /// Any text.
    Input,
}

/// The answer to an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// The agent may go ahead. `value` is the option or the text that it asked for.
    Allow { value: Option<String> },
    /// The agent must not go ahead. The model is told `reason`, unless that is empty.
    Deny { reason: String },
}

impl Answer {
    pub const ALLOW: Self = Self::Allow { value: None };

    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny { reason: reason.into() }
    }

    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Allow { .. })
    }
}

/// Who decides whether a tool call may run, if no rule names its tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approve {
    /// A client is asked about each call.
    Ask,
    /// Every call runs.
    #[default]
    Auto,
    /// Every call is denied.
    Never,
}

/// The tools whose calls are allowed or denied without asking anyone.
///
/// A name matches in any case, and one that ends in `*` matches every tool that starts with the
/// rest of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolRules {
    pub allow: Vec<String>,
    /// These take precedence over `allow`.
    pub deny: Vec<String>,
}

impl ToolRules {
    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.deny.is_empty()
    }

    pub fn allows(&self, tool: &str) -> bool {
        !self.denies(tool) && self.allow.iter().any(|rule| Self::matches(rule, tool))
    }

    pub fn denies(&self, tool: &str) -> bool {
        self.deny.iter().any(|rule| Self::matches(rule, tool))
    }

    /// Whether the name in a rule covers `tool`.
    pub fn matches(rule: &str, tool: &str) -> bool {
        let rule = rule.to_lowercase();
        let tool = tool.to_lowercase();
        let is_shell = |name: &str| SHELL_TOOLS.contains(&name);
        match rule.strip_suffix('*') {
            Some(prefix) => tool.starts_with(prefix),
            None => rule == tool || (is_shell(&rule) && is_shell(&tool)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_in_any_case_by_prefix_and_under_every_name_of_the_shell() {
        let rules = ToolRules {
            allow: vec!["read".into(), "mcp__*".into()],
            deny: vec!["bash".into(), "mcp__mail__send".into()],
        };
        assert!(rules.allows("Read") && rules.allows("mcp__mail__list"));
        assert!(!rules.allows("reader") && !rules.allows("mcp__mail__send"));
        assert!(["Bash", "shell", "run_shell_command"].iter().all(|tool| rules.denies(tool)));
        assert!(!rules.denies("write"));
    }
}
