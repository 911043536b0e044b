//! The flags that give `run` a named agent.

use std::path::{Path, PathBuf};

use agentd_client::v1::{LocalAgent, create_session_request::Definition};
use clap::builder::NonEmptyStringValueParser;

use crate::{CliError, local_agents, text_file};

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Named agents")]
pub struct DefinitionFlags {
    /// Run an agent with this prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Run the agent that this agent.md defines
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Run the agent of this name: one of yours, or else the daemon's
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
}

impl DefinitionFlags {
    /// The flag that was given.
    pub fn given(&self) -> Option<&'static str> {
        let prompt = self.prompt.as_ref().and(Some("--prompt"));
        prompt.or(self.file.as_ref().and(Some("--file"))).or(self.name.as_ref().and(Some("--name")))
    }

    pub fn definition(&self) -> Result<Option<Definition>, CliError> {
        if let Some(file) = &self.file {
            let (name, text) = (name_of(file), text_file::read(file)?);
            return Ok(Some(Definition::LocalAgent(LocalAgent { name, text, by_name: false })));
        }
        if let Some(name) = &self.name {
            let local = local_agents::find(name)?.map(Definition::LocalAgent);
            return Ok(local.or_else(|| Some(Definition::AgentName(name.clone()))));
        }
        Ok(self.prompt.clone().map(Definition::Prompt))
    }
}

/// The NAME of `NAME/agent.md` or `NAME.md`.
fn name_of(file: &Path) -> String {
    let directory = file.parent().and_then(Path::file_name).filter(|_| file.ends_with("agent.md"));
    directory.or(file.file_stem()).unwrap_or_default().to_string_lossy().into_owned()
}
