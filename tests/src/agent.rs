//! The real agents, and the set-up that makes each of them use the scripted model.

use std::net::SocketAddr;
use std::path::Path;
use std::{fmt, fs, io};

use serde_json::{Value, json};

/// An agent that has a built-in profile. It is displayed as the name of that profile.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Agent {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// OpenCode.
    OpenCode,
    /// pi.
    Pi,
}

impl Agent {
    /// The API key that every agent is given.
    pub const KEY: &str = "sk-made-up-7d1f0c";

    /// Writes a user's settings into `home`, with the model at `model` as the default.
    pub fn write_settings(self, home: &Path, model: SocketAddr) -> io::Result<()> {
        for (path, contents) in self.settings(&format!("http://{model}/v1")) {
            let path = home.join(path);
            fs::create_dir_all(path.parent().unwrap_or(home))?;
            fs::write(path, contents)?;
        }
        Ok(())
    }

    /// Records in the user's settings that `directory` is trusted, as the agent's own screen would.
    pub fn trust(self, home: &Path, directory: &Path) -> io::Result<()> {
        let directory = directory.to_string_lossy();
        match self {
            Self::Claude => {
                let path = home.join(".claude.json");
                let mut state: Value = serde_json::from_slice(&fs::read(&path)?)?;
                state["projects"][&*directory] = json!({"hasTrustDialogAccepted": true});
                fs::write(path, state.to_string())
            }
            Self::Codex => {
                let path = home.join(".codex/config.toml");
                let project = format!("[projects.{directory:?}]\ntrust_level = 'trusted'\n");
                fs::write(&path, fs::read_to_string(&path)? + &project)
            }
            Self::Gemini => {
                let folders = json!({directory: "TRUST_FOLDER"});
                fs::write(home.join(".gemini/trustedFolders.json"), folders.to_string())
            }
            Self::OpenCode | Self::Pi => Ok(()),
        }
    }

    /// The variables that the user must also have set.
    pub fn variables(self, model: SocketAddr) -> Vec<(&'static str, String)> {
        let key = Self::KEY.to_owned();
        let url = format!("http://{model}");
        match self {
            Self::Claude => vec![("ANTHROPIC_API_KEY", key), ("ANTHROPIC_BASE_URL", url)],
            Self::Codex | Self::OpenCode => vec![("OPENAI_API_KEY", key)],
            Self::Gemini => vec![("GEMINI_API_KEY", key), ("GOOGLE_GEMINI_BASE_URL", url)],
            Self::Pi => Vec::new(),
        }
    }

    fn settings(self, url: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Claude => {
                let trusted_key = &Self::KEY[Self::KEY.len().saturating_sub(20)..];
                let state = json!({
                    "hasCompletedOnboarding": true,
                    "customApiKeyResponses": {"approved": [trusted_key]},
                });
                vec![(".claude.json", state.to_string())]
            }
            Self::Codex => {
                let config = format!(
                    "model = 'script'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\n\
                     tools.update_plan.enabled = true\n\
                     [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}'\nenv_key = 'OPENAI_API_KEY'\n"
                );
                vec![(".codex/config.toml", config)]
            }
            Self::Gemini => {
                let settings = json!({
                    "model": {"name": "gemini-2.5-pro"},
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                });
                vec![(".gemini/settings.json", settings.to_string())]
            }
            Self::OpenCode => {
                let model = json!({
                    "cost": {"input": 10, "output": 100},
                    "modalities": {"input": ["text", "image"], "output": ["text"]},
                    "variants": {"low": {"reasoningEffort": "low"}},
                });
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": url, "apiKey": "{env:OPENAI_API_KEY}"},
                    "models": {"script": model, "understudy": model},
                });
                let settings =
                    json!({"model": "scripted/script", "provider": {"scripted": provider}});
                vec![(".config/opencode/opencode.json", settings.to_string())]
            }
            Self::Pi => {
                let cost = json!({"input": 10, "output": 100, "cacheRead": 0, "cacheWrite": 0});
                let models = json!([
                    {"id": "script", "input": ["text", "image"], "cost": cost},
                    {"id": "understudy", "reasoning": true},
                ]);
                let provider = json!({"baseUrl": url, "api": "openai-completions", "apiKey": Self::KEY, "models": models});
                let settings = json!({"defaultProvider": "scripted", "defaultModel": "script"});
                vec![
                    (
                        ".pi/agent/models.json",
                        json!({"providers": {"scripted": provider}}).to_string(),
                    ),
                    (".pi/agent/settings.json", settings.to_string()),
                ]
            }
        }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
