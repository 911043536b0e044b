//! What an agent sent in one call of the model, whatever the API.

use serde_json::Value;

use super::http::HttpRequest;

/// How the notes begin that agentd gives an agent whose turn was cut off.
const NOTE_FROM_AGENTD: &str = "[agentd]";
/// How the texts begin that agents add in the user's role. They are not the user's messages.
const ADDED_BY_AGENTS: [&str; 12] = [
    NOTE_FROM_AGENTD,
    "Continue from where you left off.",
    "<system-reminder>",
    "<environment_context>",
    "<session_context>",
    "<turn_aborted>",
    "<image name=",
    "</image>",
    "[Image: source",
    "[Request interrupted",
    "# AGENTS.md",
    "This is the Gemini CLI",
];

/// What the agent sent in one call of the model.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The last user message.
    pub message: String,
    /// The user messages before it, oldest first.
    pub earlier: Vec<String>,
    /// What the tool printed, if this call follows a tool call.
    pub tool_output: Option<String>,
    /// What every tool call since the last user message has printed.
    pub tool_outputs: Vec<String>,
    /// The system prompt.
    pub system_prompt: String,
    /// The model that was asked for: `script`, which is the default, or `understudy`.
    pub model: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The API key.
    pub key: String,
    /// The whole request, as JSON.
    pub body: String,
}

impl Request {
    /// Reads the parts that are alike in every API. The API's own reader adds the rest.
    pub(super) fn begin(http: &HttpRequest) -> Self {
        let names = ["x-api-key", "x-goog-api-key", "authorization"];
        let key = names.iter().find_map(|name| http.headers.get(*name)).cloned();
        Self {
            model: text_of(&http.body["model"]),
            key: key.unwrap_or_default().trim_start_matches("Bearer ").to_owned(),
            body: http.body.to_string(),
            ..Self::default()
        }
    }

    pub(super) fn add_user_text(&mut self, text: &str) {
        let text = text.trim();
        if text.is_empty() || ADDED_BY_AGENTS.iter().any(|start| text.starts_with(start)) {
            return;
        }
        let text = text.split(NOTE_FROM_AGENTD).next().unwrap_or_default().trim();
        let previous = std::mem::replace(&mut self.message, text.to_owned());
        self.earlier.extend(Some(previous).filter(|previous| !previous.is_empty()));
        self.tool_output = None;
        self.tool_outputs.clear();
    }

    pub(super) fn add_tool_output(&mut self, text: &str) {
        self.tool_output = Some(text.trim().to_owned());
        self.tool_outputs.push(text.to_owned());
    }

    /// Whether the agent wants a title for the conversation, and not an answer for the user.
    pub(super) fn is_for_title(&self) -> bool {
        self.tools.is_empty() && self.system_prompt.contains("title generator")
    }
}

/// The elements of an array. Any other value has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The texts in a string, or in an array of parts.
pub(super) fn texts_of(content: &Value) -> impl Iterator<Item = &str> {
    content
        .as_str()
        .into_iter()
        .chain(items(content).iter().filter_map(|part| part["text"].as_str()))
}

pub(super) fn text_of(content: &Value) -> String {
    texts_of(content).collect()
}
