//! A scripted language model behind an OpenAI-style streaming API. The last user message picks
//! the reply, so one server fits every test:
//!
//! | Message | Reply |
//! |---|---|
//! | `run: COMMAND` | a call of the `bash` tool, then [`TOOL_REPORT`] and what the tool printed |
//! | `run: A also run: B` | two such calls at once |
//! | `recall` | the earlier user messages, one per line |
//! | `stall` | nothing until [`Model::release`], then as for anything else |
//! | `fail` | HTTP 400 with [`FAILURE`] |
//! | anything else | [`answer`], which counts the earlier user messages |

mod http;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io, thread};

use serde_json::{Value, json};

use crate::wait::Monitor;

/// How the model's report of a tool's output begins.
pub const TOOL_REPORT: &str = "The tool printed: ";
/// The error message for `fail`.
pub const FAILURE: &str = "the scripted model was told to fail";

/// What the model says to an ordinary message that follows `earlier` others.
pub fn answer(message: &str, earlier: usize) -> String {
    format!("You said \"{message}\". Earlier messages: {earlier}.")
}

/// What the agent sent in one call of the model.
#[derive(Clone, Debug)]
pub struct Request {
    /// The last user message.
    pub message: String,
    /// The user messages before it, oldest first.
    pub earlier: Vec<String>,
    /// What the tool printed, if this call follows a tool call.
    pub tool_output: Option<String>,
    /// The system prompt.
    pub system_prompt: String,
    /// The model that was asked for: `script`, which is the default, or `understudy`.
    pub model: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
}

impl Request {
    fn parse(body: &Value) -> Option<Self> {
        let messages = body["messages"].as_array()?;
        let mut earlier: Vec<_> =
            messages.iter().filter(|message| message["role"] == "user").map(text_of).collect();
        let tool_output = messages.last().filter(|last| last["role"] == "tool").map(text_of);
        let instructions = messages
            .iter()
            .filter(|message| message["role"] == "system" || message["role"] == "developer");
        let tools = body["tools"].as_array().into_iter().flatten();
        Some(Self {
            message: earlier.pop()?,
            earlier,
            tool_output,
            system_prompt: instructions.map(text_of).collect(),
            model: body["model"].as_str().unwrap_or_default().to_owned(),
            tools: tools
                .filter_map(|tool| Some(tool["function"]["name"].as_str()?.to_owned()))
                .collect(),
        })
    }
}

fn text_of(message: &Value) -> String {
    let text = match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    };
    text.trim().to_owned()
}

#[derive(Default)]
struct ModelState {
    requests: Vec<Request>,
    released: bool,
    stopped: bool,
}

/// The server, on a loopback port of its own. It stops when dropped.
pub struct Model {
    address: SocketAddr,
    state: Arc<Monitor<ModelState>>,
}

impl Model {
    /// Starts the server.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let model = Self { address: listener.local_addr()?, state: Monitor::shared() };
        let state = model.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.get().stopped) {
                let state = state.clone();
                // An agent may hang up during a call, so the result is ignored.
                thread::spawn(move || serve(&stream, &state));
            }
        });
        Ok(model)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Makes this the default model of `pi` for the user whose home is `home`.
    pub fn configure_pi(&self, home: &Path) -> io::Result<()> {
        let models = json!({"providers": {"scripted": {
            "baseUrl": format!("http://{}/v1", self.address),
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "script"}, {"id": "understudy"}],
        }}});
        let settings = json!({"defaultProvider": "scripted", "defaultModel": "script"});
        let directory = home.join(".pi/agent");
        fs::create_dir_all(&directory)?;
        fs::write(directory.join("models.json"), models.to_string())?;
        fs::write(directory.join("settings.json"), settings.to_string())
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.get().requests.clone()
    }

    /// Waits for the first request whose last user message is `message`.
    #[track_caller]
    pub fn request_for(&self, message: &str) -> Request {
        let find = |state: &ModelState| {
            state.requests.iter().find(|request| request.message == message).cloned()
        };
        let found = self.state.when(|state| find(state).is_some()).and_then(|state| find(&state));
        found.unwrap_or_else(|| panic!("the model got no {message:?}, only {:#?}", self.requests()))
    }

    /// Answers every `stall` message, both those that are waiting and later ones.
    pub fn release(&self) {
        self.state.update(|state| state.released = true);
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.state.update(|state| state.stopped = true);
        // Wakes the thread that accepts, so that it sees the flag.
        drop(TcpStream::connect(self.address));
    }
}

fn serve(stream: &TcpStream, state: &Monitor<ModelState>) -> io::Result<()> {
    let Some(request) = Request::parse(&http::read_json(stream)?) else {
        return http::refuse(stream, "the request holds no user message");
    };
    state.update(|state| state.requests.push(request.clone()));

    let Request { message, earlier, tool_output, .. } = request;
    if let Some(output) = tool_output {
        return http::stream_text(stream, &format!("{TOOL_REPORT}{output}"));
    }
    if let Some(command) = message.strip_prefix("run: ") {
        let id = format!("call_{}", earlier.len());
        let calls: Vec<_> =
            command.split(" also run: ").map(|command| json!({"command": command})).collect();
        return http::stream_tool_calls(stream, &id, "bash", &calls);
    }
    match message.as_str() {
        "fail" => http::refuse(stream, FAILURE),
        "recall" => http::stream_text(stream, &earlier.join("\n")),
        "stall" if state.when(|state| state.released || state.stopped).is_none() => {
            http::refuse(stream, "the stall was never released")
        }
        _ => http::stream_text(stream, &answer(&message, earlier.len())),
    }
}
