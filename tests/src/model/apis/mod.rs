//! The four streaming APIs that agents call. Each reads a request and writes a reply's events.

mod anthropic;
mod gemini;
mod openai_chat;
mod openai_responses;

use serde_json::Value;

use super::{Request, http::HttpRequest, script::Reply};

pub(super) struct Api {
    path_ending: &'static str,
    /// Adds what is particular to this API to the request.
    pub read: fn(&HttpRequest, &mut Request),
    pub write: fn(&Request, &Reply) -> Vec<Value>,
}

const APIS: [Api; 4] = [
    Api { path_ending: "/messages", read: anthropic::read, write: anthropic::write },
    Api { path_ending: ":streamGenerateContent", read: gemini::read, write: gemini::write },
    Api { path_ending: "/chat/completions", read: openai_chat::read, write: openai_chat::write },
    Api { path_ending: "/responses", read: openai_responses::read, write: openai_responses::write },
];

pub(super) fn api_at(path: &str) -> Option<&'static Api> {
    APIS.iter().find(|api| path.ends_with(api.path_ending))
}
